#include "engine/data_channel.hpp"

#include <algorithm>

namespace hocket::detail {

DataChannel::~DataChannel() {
  while (!pushed_.empty()) {
    pushed_.pop_back();  // A layer may use those below it to the last.
  }
}

void DataChannel::push(std::unique_ptr<ChannelLayer> layer) {
  layers_.push_back(pushed_.emplace_back(std::move(layer)).get());
}

void DataChannel::admit_gpu_work(Operation& operation) {
  for (ChannelLayer* layer : layers_) {
    layer->admit_gpu_work(operation);
  }
}

void DataChannel::prepare_to_sleep() {
  std::ranges::for_each(layers_, &ChannelLayer::prepare_to_sleep);
}

void DataChannel::cancel() { std::ranges::for_each(layers_, &ChannelLayer::cancel); }

Teardown DataChannel::tear_down() noexcept {
  Teardown least = Teardown::done;
  for (ChannelLayer* layer : layers_) {
    least = std::min(least, layer->tear_down());
  }
  return least;
}

void DataChannel::close() { std::ranges::for_each(layers_, &ChannelLayer::close); }

}  // namespace hocket::detail
