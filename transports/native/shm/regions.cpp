#include "native/shm/regions.hpp"

#include <sys/sysinfo.h>

#include <algorithm>

#include "base/errors.hpp"
#include "native/shm/segment.hpp"
#include "tensor/access.hpp"

namespace hocket::detail {

namespace {

/// Shared memory is not charged until it is touched, when there is no way left to refuse it.
void check_machine_can_hold(std::size_t bytes) {
  struct sysinfo machine{};
  if (sysinfo(&machine) == 0 && bytes / machine.mem_unit > machine.totalram + machine.totalswap) {
    fail(ErrorCode::system, "shared_empty: {} bytes are more than this machine's memory", bytes);
  }
}

}  // namespace

Tensor Regions::allocate(const Sizes& sizes, DType dtype) {
  const std::size_t bytes = std::max<std::size_t>(checked_nbytes(sizes, dtype), 1);
  check_machine_can_hold(bytes);
  const std::shared_ptr<SharedMemory> memory = SharedMemory::create(bytes);
  // Peers keep their mappings until they are told, which must not keep the pages.
  const std::shared_ptr<SharedMemory> for_tensor(
      memory.get(),
      [mapping = memory, generation = fork_generation()](const SharedMemory*) mutable {
        if (generation == fork_generation()) {
          mapping->discard();
        }
        mapping.reset();  // The deleter itself lives as long as any weak pointer.
      });
  forget_freed();
  if (memory->file() && last_id_ + 1 < Slot::in_spare) {  // Beyond that, it is just not lent.
    own_[memory->data()] = {++last_id_, bytes, for_tensor};
  }
  return TensorAccess::adopt(memory->data(), for_tensor, sizes, dtype);
}

void Regions::forget_freed() {
  std::erase_if(own_, [&](const auto& entry) {
    const Own& region = entry.second;
    if (!region.memory.expired()) {
      return false;
    }
    for (const auto& [peer, state] : region.offered_to) {
      members_.send(peer, Sharing{Sharing::Act::withdraw, region.id});
    }
    return true;
  });
}

Regions::Loan Regions::arrange(int peer, const std::byte* data, std::size_t bytes) {
  auto found = own_.upper_bound(data);
  if (found == own_.begin()) {
    return {};
  }
  auto& [start, region] = *--found;
  const auto offset = static_cast<std::size_t>(data - start);
  if (offset + bytes > region.bytes || region.memory.expired()) {
    return {};
  }
  const auto [offer, is_new] = region.offered_to.try_emplace(peer, Loan::State::being_arranged);
  if (is_new) {
    members_.send(peer, Sharing{Sharing::Act::offer, region.id}, region.memory.lock()->file());
  }
  return {offer->second, region.id, offset};
}

void Regions::take_back(std::uint32_t region, std::size_t offset, std::size_t bytes) {
  for (const auto& [start, own] : own_) {
    if (const auto memory = own.memory.lock();
        memory && own.id == region && offset <= own.bytes && bytes <= own.bytes - offset) {
      memory->make_private(offset, bytes);
    }
  }
}

std::byte* Regions::locate(int peer, std::uint32_t region, std::size_t offset,
                           std::size_t bytes) const {
  const auto found = borrowed_.find({peer, region});
  if (found == borrowed_.end() || offset > found->second->size() ||
      bytes > found->second->size() - offset) {
    fail(ErrorCode::system, "rank {} pointed outside its shared memory", peer);
  }
  return found->second->data() + offset;
}

void Regions::on_message(int peer, const Sharing& sharing, const Descriptor& attached) {
  if (sharing.act == Sharing::Act::withdraw) {
    borrowed_.erase({peer, sharing.region});
  } else if (sharing.act == Sharing::Act::offer) {
    std::shared_ptr<SharedMemory> memory = SharedMemory::open(attached);
    members_.send(peer,
                  Sharing{memory ? Sharing::Act::accept : Sharing::Act::decline, sharing.region});
    if (memory) {
      borrowed_[{peer, sharing.region}] = std::move(memory);
    }
  } else {
    for (auto& [start, region] : own_) {
      if (region.id == sharing.region) {
        region.offered_to[peer] =
            sharing.act == Sharing::Act::accept ? Loan::State::ready : Loan::State::impossible;
      }
    }
  }
}

}  // namespace hocket::detail
