#include "doubles/fake_kernel.hpp"

#include <algorithm>

#include "kernels/reduce.hpp"

namespace hocket::test {

void FakeKernel::send(const void* data, std::size_t bytes, int to) {
  if (bytes > 0) {
    outgoing_[to].push_back({data, bytes});
    uses_.push_back({data, bytes, false});
  }
}

std::shared_ptr<FakeKernel::Bytes> FakeKernel::expect(std::size_t bytes, int from) {
  return incoming_[from].emplace_back(Incoming{std::make_shared<Bytes>(bytes)}).into;
}

void FakeKernel::receive(void* data, std::size_t bytes, int from) {
  if (bytes > 0) {
    uses_.push_back({data, bytes, true});
    stores_.emplace_back([this, data, arrived = expect(bytes, from)] {
      std::ranges::copy(*arrived, cuda_.host_view(data, arrived->size()));
    });
  }
}

void FakeKernel::receive_reduced(void* data, std::size_t count, DType dtype, ReduceOp op) {
  const std::size_t bytes = count * element_size(dtype);
  if (bytes == 0) {
    return;
  }
  std::vector<std::shared_ptr<Bytes>> parts;
  for (int from = link_->size; from-- > 0;) {
    parts.push_back(expect(bytes, from));
  }
  uses_.push_back({data, bytes, true});
  stores_.emplace_back([=, this] {
    const detail::ReduceKernel kernel = detail::find_reduce_kernel(dtype, op);
    Bytes partial(count * detail::partial_element_size(dtype, op));
    std::vector<detail::Operand> operands;
    for (const auto& part : parts) {
      operands.push_back({part->data(), false});
      kernel(operands, partial.data(), count, detail::unfinished);
      operands = {{partial.data(), true}};
    }
    kernel(operands, cuda_.host_view(data, bytes), count, link_->size);
  });
}

bool FakeKernel::move_bytes() {
  FakeFabric& fabric = link_->fabric;
  bool moved = false;
  for (auto& [to, queue] : outgoing_) {
    if (!queue.empty()) {
      auto& [data, bytes] = queue.front();
      const std::size_t count = fabric.write(to, {cuda_.host_view(data, bytes), bytes});
      data = static_cast<const std::byte*>(data) + count;
      bytes -= count;
      moved = moved || count > 0;
      if (bytes == 0) {
        queue.pop_front();
      }
    }
  }
  for (auto& [from, queue] : incoming_) {
    if (!queue.empty()) {
      auto& [into, done] = queue.front();
      const std::size_t count = fabric.read(from, std::span(*into).subspan(done));
      done += count;
      moved = moved || count > 0;
      if (done == into->size()) {
        queue.pop_front();
      }
    }
  }
  return moved;
}

bool FakeKernel::connect(int kind) {
  bool is_connected = true;
  const auto make_end = [&](int from, int to) {
    link_->fabric.connect(from, to, kind);
    is_connected = is_connected && link_->fabric.is_connected(from, to, kind);
  };
  for (const auto& [to, queue] : outgoing_) {
    make_end(link_->rank, to);
  }
  for (const auto& [from, queue] : incoming_) {
    make_end(from, link_->rank);
  }
  return is_connected;
}

bool FakeKernel::step() {
  FakeFabric& fabric = link_->fabric;
  if (link_->is_aborted) {
    fabric.skip_the_rest();
    return true;
  }
  // Noted first, since a peer may do its share and leave at any moment.
  std::vector<bool> had_left(link_->size);
  for (int peer = 0; peer < link_->size; ++peer) {
    had_left[peer] = fabric.has_left(peer);
  }
  while (move_bytes()) {
  }
  bool is_done = true;
  for (int peer = 0; peer < link_->size; ++peer) {
    const bool is_sending =
        outgoing_.contains(peer) && (!outgoing_[peer].empty() || !fabric.is_drained(peer));
    if (is_sending || !incoming_[peer].empty()) {
      if (fabric.is_skipping(peer)) {
        return true;
      }
      is_done = false;
      link_->has_lost_a_peer = link_->has_lost_a_peer || had_left[peer];
    }
  }
  if (is_done) {
    for (const auto& store : stores_) {
      store();
    }
  }
  return is_done;
}

}  // namespace hocket::test
