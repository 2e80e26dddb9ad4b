#include "call/function_names.hpp"

#include <map>
#include <mutex>

#include "call/layout.hpp"

namespace hocket::detail {

namespace {

constexpr std::size_t most_function_names = 4096;

struct FunctionNames {
  std::mutex mutex;
  std::map<std::uint32_t, std::string> by_layout;
};

FunctionNames& function_names() {
  static auto* all = new FunctionNames;  // Never destroyed: other threads may run during exit.
  return *all;
}

}  // namespace

std::uint32_t layout_of_function(const std::string& name, std::size_t item_bytes) {
  const std::uint32_t layout = layout_of(Describer::dtype, name + "/" + std::to_string(item_bytes));
  FunctionNames& names = function_names();
  const std::lock_guard lock(names.mutex);
  if (!name.empty() && names.by_layout.size() < most_function_names) {
    names.by_layout.try_emplace(layout, name);
  }
  return layout;
}

std::optional<std::string> name_of_function(std::uint32_t layout) {
  FunctionNames& names = function_names();
  const std::lock_guard lock(names.mutex);
  const auto found = names.by_layout.find(layout);
  return found != names.by_layout.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace hocket::detail
