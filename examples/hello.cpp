#include <hocket/hocket.hpp>
#include <iostream>
#include <vector>

int main() {
  auto world = hocket::init();
  std::vector<float> gradient(1'000'000, static_cast<float>(world.rank()));
  world.all_reduce(gradient, hocket::ReduceOp::avg);
  std::cout << "rank " << world.rank() << " of " << world.size() << ": " << gradient[0] << '\n';
}
