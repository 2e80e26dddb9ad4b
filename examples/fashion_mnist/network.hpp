#pragma once

#include <functional>
#include <hocket/hocket.hpp>
#include <span>
#include <vector>

namespace fashion {

/// A 784-128-10 perceptron, trained by gradient descent with momentum. It does no communication.
struct Network {
  /// Starts from random weights.
  explicit Network(unsigned seed);

  /// Fills `gradient` for a batch of samples and returns their mean loss. Each layer's part is
  /// passed to `on_ready` as soon as it is final.
  float backpropagate(const hocket::Tensor& batch,
                      const std::function<void(std::span<float>)>& on_ready);
  void descend(float rate);
  [[nodiscard]] int count_correct(const hocket::Tensor& samples) const;

  std::vector<float> weights;
  std::vector<float> velocity;
  std::vector<float> gradient;
};

}  // namespace fashion
