// Sends and receives, and the blocks that start several of them as one batch.

#include <variant>

#include "backend.hpp"

namespace hocket::pytorch {

Backend::Started Backend::send(Tensors& tensors, int to, int tag) {
  return transfer({c10d::OpType::SEND, "hocket:send", only(tensors), {}}, to, tag);
}

Backend::Started Backend::recv(Tensors& tensors, int from, int tag) {
  if (from < 0) {  // It would pass for any_source.
    refuse("recv: `src` is ", from, ", expected a rank from 0 to ", size_ - 1);
  }
  return transfer({c10d::OpType::RECV, "hocket:recv", only(tensors), tensors}, from, tag);
}

Backend::Started Backend::recvAnysource(Tensors& tensors, int tag) {
  return transfer({c10d::OpType::RECVANYSOURCE, "hocket:recvAnySource", only(tensors), tensors},
                  any_source, tag);
}

Backend::Started Backend::transfer(const Call& call, int peer, int tag) {
  return issue(call, [&](Work& work) {
    const Tensor data = work.share(call.inputs.front());
    const bool is_send = call.type == c10d::OpType::SEND;
    if (Block* block = open_block()) {
      block->transfers.push_back({data, is_send, peer, tag});
      block->device = call.device().is_cuda() ? call.device() : block->device;
      work.hold_back();
    } else if (is_send) {
      work.add(communicator().send_async(data, peer, tag));
    } else {
      work.add(communicator().recv_async(data, peer, tag));
    }
  });
}

Backend::Block* Backend::open_block() {
  const std::lock_guard lock(blocks_mutex_);
  const auto found = blocks_.find(std::this_thread::get_id());
  return found == blocks_.end() ? nullptr : &found->second;
}

// torch never ends a block that an exception left. The next block takes over what it held.
void Backend::startCoalescing() {
  Block block{make_work({c10d::OpType::COALESCED, "hocket:coalesced", {}, {}})};
  const std::lock_guard lock(blocks_mutex_);
  blocks_.try_emplace(std::this_thread::get_id(), std::move(block));
}

Backend::Started Backend::endCoalescing() {
  std::unique_lock lock(blocks_mutex_);
  const auto entry = blocks_.extract(std::this_thread::get_id());
  lock.unlock();
  if (!entry) {
    refuse("this thread ends a block of coalesced calls that it did not start");
  }
  const Block& block = entry.mapped();
  std::vector<std::variant<Send, Recv>> batch;
  for (const auto& [data, is_send, peer, tag] : block.transfers) {
    if (is_send) {
      batch.emplace_back(Send{data, peer, tag});
    } else {
      batch.emplace_back(Recv{data, peer, tag});
    }
  }
  if (!batch.empty()) {
    with_torch_errors([&] {
      const OnTorchStream ordered(block.device);
      block.work->add(communicator().batch_async(batch));
    });
  }
  block.work->seal();
  return block.work;
}

}  // namespace hocket::pytorch
