// A user's program, linked to the shared library: sums a tensor on the device that it is given.

#include <hocket/hocket.hpp>
#include <iostream>

int main(int count, char** arguments) {
  try {
    auto world = hocket::init();
    int value = 1;
    const auto data = hocket::Tensor::from_blob(&value, {1}, hocket::DType::int32)
                          .to(hocket::Device(count > 1 ? arguments[1] : "cpu"));
    world.all_reduce(data);
    std::cout << "sum " << *data.to({}).data_ptr<int>() << '\n';
  } catch (const hocket::Error& error) {
    std::cout << error.code() << ": " << error.what() << '\n';
    return 1;
  }
}
