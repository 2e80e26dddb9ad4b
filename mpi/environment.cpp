// Starting, ending, and what a program may ask about its surroundings.

#include <sys/utsname.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <thread>

#include "work.hpp"

namespace hocket::mpi {

namespace {

constinit std::atomic<bool> has_started = false;
constinit std::atomic<bool> is_finalized = false;
constinit int thread_level = MPI_THREAD_SINGLE;
std::thread::id main_thread;
constinit pid_t started_in = 0;
constinit int world_rank = 0;

/// Ranks that poll would never learn of this one's end, so the launcher must. This is registered
/// before the program starts, and so runs after any handler of its own that calls MPI_Finalize.
void check_exit(int status, void* /*unused*/) {
  if (status == 0 && !is_finalized && getpid() == started_in) {
    std::fflush(nullptr);
    print_line(fmt::format("hocket: rank {} exits without MPI_Finalize", world_rank));
    _exit(1);
  }
}
[[maybe_unused]] const int is_registered = on_exit(check_exit, nullptr);

void define(MPI_Comm handle, const char* name, Communicator core, int first_rank) {
  const int size = core.size();
  const auto comm = std::make_shared<Comm>(std::move(core), ranks_from(first_rank, size));
  comm->labels.name = name;
  comm->errhandler = Table<Errhandler>::hold(handle == MPI_COMM_WORLD ? MPI_ERRORS_ARE_FATAL : 0);
  Table<Comm>::give(comm, handle);
}

}  // namespace

void end_process(Comm* comm, const std::string& text, int status, int error_class) {
  std::fflush(nullptr);
  print_line(text);
  // Closing passes the cause on. Without it, the others would only learn of a death.
  for (Comm* each : {comm, Table<Comm>::find(MPI_COMM_WORLD)}) {
    try {
      if (each != nullptr && !each->is_retired) {
        each->core.abort();
        each->core.close();
      }
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is the abort itself.
    }
  }
  // A launcher reports the first to exit, which should be the rank at fault.
  std::this_thread::sleep_for(std::chrono::seconds(error_class == MPI_ERR_PROC_ABORTED ? 1 : 0));
  _exit(status);
}

void Init_thread(int* /*argc*/, char*** /*argv*/, int required, int* provided) {
  require(!has_started, MPI_ERR_OTHER, "MPI has been started before");
  Communicator world = init();
  world_rank = world.rank();
  Communicator self = world.subgroup({world_rank});
  // An error can show only the names that this process has used.
  for (const char* name : {"MPI_Finalize", "MPI_Comm_free", "MPI_Comm_dup"}) {
    meet(self, name).wait();
  }
  started_in = world.size() > 1 ? getpid() : 0;
  define(MPI_COMM_WORLD, "MPI_COMM_WORLD", std::move(world), 0);
  define(MPI_COMM_SELF, "MPI_COMM_SELF", std::move(self), world_rank);
  main_thread = std::this_thread::get_id();
  *provided = thread_level = std::clamp(required, MPI_THREAD_SINGLE, MPI_THREAD_MULTIPLE);
  has_started = true;
}

void Init(int* argc, char*** argv) { Init_thread(argc, argv, MPI_THREAD_SINGLE, &thread_level); }

void Finalize() {
  Comm& world = comm_at(MPI_COMM_WORLD);
  comm_at(MPI_COMM_SELF).labels.delete_attributes(MPI_COMM_SELF);
  world.labels.delete_attributes(MPI_COMM_WORLD);
  is_finalized = true;
  if (!world.has_failed) {
    // One rank may well work on for hours after the rest have finished.
    Request barrier = meet(world.core, "MPI_Finalize");
    barrier.set_timeout(forever);
    barrier.wait();
  }
  finish_orphans();
  retire_all();
}

// A launcher ends the other ranks only after a status other than 0.
void Abort(MPI_Comm comm, int code) {
  end_process(Table<Comm>::find(comm),
              fmt::format("hocket: rank {} called MPI_Abort with code {}", world_rank, code),
              code % 256 == 0 ? 1 : code, MPI_SUCCESS);
}

void Initialized(int* flag) { *flag = has_started; }
void Finalized(int* flag) { *flag = is_finalized; }
void Query_thread(int* provided) { *provided = thread_level; }
void Is_thread_main(int* flag) { *flag = std::this_thread::get_id() == main_thread; }
void Pcontrol(int /*level*/) {}  // For profilers to replace.
int Query_gpus() { return 0; }
double Wtick() { return 1e-9; }

double Wtime() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void Get_version(int* version, int* subversion) {
  *version = 4;
  *subversion = 0;
}

void Get_library_version(char* text, int* length) {
  *length = write_text("hocket " HOCKET_VERSION ", a subset of MPI with MPICH's binary interface",
                       text, MPI_MAX_LIBRARY_VERSION_STRING);
}

void Get_processor_name(char* name, int* length) {
  utsname system{};
  uname(&system);
  *length = write_text(system.nodename, name, MPI_MAX_PROCESSOR_NAME);
}

void Alloc_mem(MPI_Aint bytes, MPI_Info /*info*/, void* address) {
  require_count(bytes);
  require_pointer(address, "baseptr");
  require(posix_memalign(static_cast<void**>(address), 64, bytes) == 0, MPI_ERR_NO_MEM,
          "cannot allocate {} bytes", bytes);
}

void Free_mem(void* address) { std::free(address); }

}  // namespace hocket::mpi

#include "entries/environment.inc"
