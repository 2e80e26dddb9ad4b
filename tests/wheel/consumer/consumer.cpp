// Uses what works only if the library and the program share one C++ runtime.

#include <exception>
#include <hocket/hocket.hpp>
#include <iostream>
#include <sstream>
#include <vector>

int main() {
  auto world = hocket::init();
  std::ostringstream line;

  std::vector<float> values(1000, static_cast<float>(world.rank() + 1));
  world.all_reduce(values);
  line << "sum " << values.back();

  try {
    values.resize(10 + world.rank());
    world.all_reduce_async(values).wait();
  } catch (const hocket::Error& error) {
    line << ", caught " << error.code();
  }
  // A second runtime would count the throw, and ours the catch.
  line << ", " << std::uncaught_exceptions() << " in flight";
  std::cout << line.str() << '\n';
}
