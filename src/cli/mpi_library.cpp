#include "cli/mpi_library.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "base/errors.hpp"

namespace hocket::cli {

namespace {

namespace fs = std::filesystem;

/// Its soname is libmpi.so.12, so this one file answers to both names.
constexpr const char* library_name = "libmpich.so.12";

fs::path find_folder() {
  const fs::path prefix = fs::read_symlink("/proc/self/exe").parent_path().parent_path();
  // A wheel's program cannot know which Python it will be installed beside.
  std::vector<fs::path> folders;
  for (int minor = 19; minor >= 10; --minor) {
    for (const char* packages : {"/site-packages", "t/site-packages", "/dist-packages"}) {
      folders.push_back(prefix / fmt::format("lib/python3.{}{}/hocket/lib", minor, packages));
    }
  }
  folders.insert(folders.end(), {prefix / HOCKET_LIBDIR, prefix / "lib"});
  for (const fs::path& folder : folders) {
    if (fs::exists(folder / "hocket-mpi" / library_name)) {
      return folder / "hocket-mpi";
    }
  }
  detail::fail(ErrorCode::unsupported,
               "there is no hocket-mpi/{} under {}; it is built only where MPICH's header is "
               "installed, as by libmpich-dev",
               library_name, prefix.string());
}

void extend(const char* variable, const std::string& entry, bool goes_first) {
  const char* present = std::getenv(variable);
  const std::string rest = present != nullptr ? present : "";
  const std::string both = goes_first ? entry + ":" + rest : rest + ":" + entry;
  setenv(variable, (rest.empty() ? entry : both).c_str(), 1);
}

}  // namespace

void export_mpi_library() {
  const std::string folder = find_folder();
  if (folder.find_first_of(":;") != std::string::npos) {
    detail::refuse("the loader cannot be told of \"{}\", which has a colon or semicolon", folder);
  }
  extend("LD_LIBRARY_PATH", folder, true);
  // That alone would lose to a program's RPATH. A space would end the entry here.
  const bool has_space = folder.find(' ') != std::string::npos;
  extend("LD_PRELOAD", has_space ? library_name : folder + "/" + library_name,
         false);  // After profilers.
  // AddressSanitizer refuses to come second, though this library replaces nothing of its own.
  extend("ASAN_OPTIONS", "verify_asan_link_order=0", true);
}

int run_with_mpi(std::vector<std::string> command) {
  export_mpi_library();
  std::vector<char*> arguments(command.size() + 1);
  std::ranges::transform(command, arguments.begin(), [](auto& word) { return word.data(); });
  execvp(arguments.front(), arguments.data());
  const int error = errno;
  fmt::print(stderr, "hocket: cannot run \"{}\": {}\n", command.front(), std::strerror(error));
  return error == ENOENT ? 127 : 126;
}

}  // namespace hocket::cli
