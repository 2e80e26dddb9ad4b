#include "network.hpp"

#include <Eigen/Core>
#include <cmath>
#include <random>

#include "dataset.hpp"

namespace fashion {

namespace {

using Eigen::Index;
using Eigen::MatrixXf;

/// Where a layer's matrix lies among the weights. Its last input is always 1, for the bias.
struct Layer {
  Index outputs;
  Index inputs;
  Index offset;

  [[nodiscard]] constexpr Index size() const { return outputs * inputs; }
  [[nodiscard]] std::span<float> part_of(std::vector<float>& all) const {
    return std::span(all).subspan(offset, size());
  }
  [[nodiscard]] Eigen::Map<const MatrixXf> matrix_in(const std::vector<float>& all) const {
    return {&all[offset], outputs, inputs};
  }
};

constexpr Index hidden_units = 128;
constexpr Layer first_layer{hidden_units, pixels + 1, 0};
constexpr Layer last_layer{classes, hidden_units + 1, first_layer.size()};
constexpr float momentum = 0.9F;

/// One column per sample.
struct Activations {
  std::vector<Index> labels;
  MatrixXf input;
  MatrixXf hidden;
  MatrixXf scores;
};

Activations forward(const std::vector<float>& weights, const hocket::Tensor& samples) {
  const Index count = samples.sizes()[0];
  const Eigen::Map<const Eigen::MatrixX<std::uint8_t>> bytes(samples.data_ptr<std::uint8_t>(),
                                                             sample_bytes, count);
  Activations result{.labels = std::vector<Index>(count),
                     .input = bytes.cast<float>().array() * (1.0F / 255) - 0.3F,
                     .hidden = MatrixXf::Ones(last_layer.inputs, count)};
  for (Index sample = 0; sample < count; ++sample) {
    result.labels[sample] = bytes(pixels, sample);
    result.input(pixels, sample) = 1;
  }
  result.hidden.topRows(hidden_units).noalias() = first_layer.matrix_in(weights) * result.input;
  result.hidden = result.hidden.cwiseMax(0.0F);
  result.scores.noalias() = last_layer.matrix_in(weights) * result.hidden;
  return result;
}

}  // namespace

Network::Network(unsigned seed)
    : weights(first_layer.size() + last_layer.size()),
      velocity(weights.size()),
      gradient(weights.size()) {
  std::mt19937 random(seed);
  for (const Layer& layer : {first_layer, last_layer}) {
    const float bound = std::sqrt(6.0F / static_cast<float>(layer.inputs));
    for (float& weight : layer.part_of(weights)) {
      weight = std::uniform_real_distribution(-bound, bound)(random);
    }
  }
}

float Network::backpropagate(const hocket::Tensor& batch,
                             const std::function<void(std::span<float>)>& on_ready) {
  const Activations activations = forward(weights, batch);
  const auto publish = [&](const Layer& layer, const MatrixXf& error, const MatrixXf& input) {
    Eigen::Map<MatrixXf>(&gradient[layer.offset], layer.outputs, layer.inputs).noalias() =
        error * input.transpose();
    on_ready(layer.part_of(gradient));
  };

  // Softmax and cross-entropy.
  MatrixXf error = activations.scores;
  const auto count = static_cast<float>(error.cols());
  float loss = 0;
  for (Index sample = 0; sample < error.cols(); ++sample) {
    auto odds = error.col(sample).array();
    odds = (odds - odds.maxCoeff()).exp();
    odds /= odds.sum();
    loss -= std::log(odds(activations.labels[sample]));
    odds(activations.labels[sample]) -= 1;
  }
  error /= count;
  publish(last_layer, error, activations.hidden);

  const MatrixXf spread = last_layer.matrix_in(weights).transpose() * error;
  const MatrixXf hidden_error =
      (activations.hidden.array() > 0).select(spread, 0).topRows(hidden_units);
  publish(first_layer, hidden_error, activations.input);
  return loss / count;
}

void Network::descend(float rate) {
  const auto as_array = [](std::vector<float>& values) {
    return Eigen::Map<Eigen::ArrayXf>(values.data(), std::ssize(values));
  };
  as_array(velocity) = momentum * as_array(velocity) + as_array(gradient);
  as_array(weights) -= rate * as_array(velocity);
}

int Network::count_correct(const hocket::Tensor& samples) const {
  const Activations activations = forward(weights, samples);
  int correct = 0;
  for (Index sample = 0; sample < activations.scores.cols(); ++sample) {
    Index guess = 0;
    activations.scores.col(sample).maxCoeff(&guess);
    correct += guess == activations.labels[sample] ? 1 : 0;
  }
  return correct;
}

}  // namespace fashion
