#pragma once

#include <cfenv>
#include <cstdint>

namespace hocket::detail {

#if defined(__x86_64__) || defined(__aarch64__)

/// While it lives, the thread rounds to nearest, keeps subnormals and traps nothing. It costs one
/// read of a register in a thread that does so anyway.
class StandardFloatMode {
 public:
  StandardFloatMode() {
    if ((callers_ & ~flags) != standard) [[unlikely]] {
      write(standard);
    }
  }
  StandardFloatMode(const StandardFloatMode&) = delete;
  StandardFloatMode& operator=(const StandardFloatMode&) = delete;
  ~StandardFloatMode() {
    if ((callers_ & ~flags) != standard) [[unlikely]] {
      write(callers_);
    }
  }

 private:
#ifdef __x86_64__
  static constexpr std::uint64_t standard = 0x1F80;
  static constexpr std::uint64_t flags = 0x3F;  ///< Of exceptions so far; no part of the mode.
  static std::uint64_t read() { return __builtin_ia32_stmxcsr(); }
  static void write(std::uint64_t mode) { __builtin_ia32_ldmxcsr(mode); }
#else
  static constexpr std::uint64_t standard = 0;
  static constexpr std::uint64_t flags = 0;
  static std::uint64_t read() {
    std::uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#endif

  std::uint64_t callers_ = read();
};

#else

class StandardFloatMode {
 public:
  StandardFloatMode() {
    std::fegetenv(&callers_);
    std::fesetenv(FE_DFL_ENV);
  }
  StandardFloatMode(const StandardFloatMode&) = delete;
  StandardFloatMode& operator=(const StandardFloatMode&) = delete;
  ~StandardFloatMode() { std::fesetenv(&callers_); }

 private:
  std::fenv_t callers_{};
};

#endif

}  // namespace hocket::detail
