#pragma once

#pragma GCC visibility push(default)
#include <mpi.h>
#pragma GCC visibility pop

#include <fmt/format.h>

#include <cstdio>
#include <exception>
#include <memory>
#include <span>
#include <string>
#include <utility>

namespace hocket::mpi {

struct Comm;

/// An error of this layer's own, or one that has been given its class.
struct Failure {
  int error_class = MPI_ERR_OTHER;
  std::string text;
  std::shared_ptr<Comm> comm{};  ///< Whose handler it goes to, if the call names none.
  bool is_from_core = false;
};

template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(int error_class,
                                                 fmt::format_string<Args...> format, Args... args) {
  throw Failure{error_class, fmt::format(format, std::move(args)...)};
}

template <class... Args>
void require(bool holds, int error_class, fmt::format_string<Args...> format, Args... args) {
  if (!holds) [[unlikely]] {
    fail(error_class, format, std::move(args)...);
  }
}

inline void require_pointer(const void* pointer, const char* name) {
  require(pointer != nullptr, MPI_ERR_ARG, "`{}` is a null pointer", name);
}

inline void require_count(MPI_Count count) {
  require(count >= 0, MPI_ERR_COUNT, "a count is {}, expected 0 or more", count);
}

inline void require_index(MPI_Count index, MPI_Count size, int error_class, const char* name) {
  require(index >= 0 && index < size, error_class, "{} is {}, expected 0 to {}", name, index,
          size - 1);
}

template <class T>
std::span<T> array_of(T* first, MPI_Count count) {
  require_count(count);
  require(first != nullptr || count == 0, MPI_ERR_ARG, "an array of {} is a null pointer", count);
  return {first, static_cast<std::size_t>(count)};
}

/// Copies as much as fits in `room` with a terminator, and returns that length.
int write_text(std::string_view text, char* out, int room);

inline void print_line(const std::string& text) { std::fputs((text + "\n").c_str(), stderr); }

/// The exception in flight, which arose on `comm` if that is not null.
Failure current_failure(Comm* comm);
/// A code from which `MPI_Error_string` gives the text.
int code_of(const Failure& failure);
/// Gives the exception in flight to the right handler, and returns its code.
[[gnu::cold, gnu::noinline]] int handle_failure(const char* call, MPI_Comm comm);
/// For MPI_LASTUSEDCODE.
int* last_used_class();

}  // namespace hocket::mpi
