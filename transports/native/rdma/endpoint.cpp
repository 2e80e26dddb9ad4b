#include "native/rdma/endpoint.hpp"

#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include <algorithm>
#include <utility>

#include "base/errors.hpp"
#include "base/wire.hpp"
#include "net/keys.hpp"

namespace hocket::detail {

namespace {

void check_fabric_call(long result, std::string_view action, const Adapter& adapter) {
  if (result < 0) {
    fail(ErrorCode::system, "libfabric cannot {} with {}: {}{}", action, adapter.describe(),
         libfabric().strerror(static_cast<int>(-result)),
         result == -FI_ENOMEM ? "; `ulimit -l` may be too low" : "");
  }
}

/// Runs `open(&pointer)`, and gives `object` what that made.
template <class Object>
int open_into(Fid<Object>& object, const auto& open) {
  Object* opened = nullptr;
  const int result = open(&opened);
  object.reset(result == 0 ? opened : nullptr);
  return result;
}

/// rxm sends longer ones in segments. If the connection ends between two, it loses the operation,
/// and release 1.17 loops for ever.
std::size_t longest_message_on(const Adapter& adapter) {
  return adapter.provider.ends_with(";ofi_rxm") ? 16 << 10 : 65 << 10;
}

/// The tcp provider frees a read twice if its connection ends halfway, up to the release in which
/// the net provider took its name.
bool survives_broken_reads(const Adapter& adapter) {
  return !adapter.provider.starts_with("tcp;") || libfabric().release >= FI_VERSION(1, 18);
}

std::uint64_t random_memory_key(std::size_t bytes) {
  std::string key = random_bytes(std::min(bytes, sizeof(std::uint64_t)));
  key.resize(sizeof(std::uint64_t));
  return *decode<std::uint64_t>(key);
}

}  // namespace

void Endpoint::state_needs(fi_info& hints) {
  // Not FI_REMOTE_COMM, which would rule out loopback.
  hints.caps = FI_MSG | FI_SEND | FI_RECV | FI_RMA | FI_READ | FI_REMOTE_READ;
  hints.ep_attr->type = FI_EP_RDM;
  hints.ep_attr->max_msg_size = longest_read;
  hints.domain_attr->threading = FI_THREAD_DOMAIN;
  // So that the provider starts no thread, which could touch a buffer at any time.
  hints.domain_attr->data_progress = FI_PROGRESS_MANUAL;
  hints.domain_attr->resource_mgmt = FI_RM_ENABLED;
  hints.domain_attr->mr_mode =
      FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
}

Endpoint::Endpoint(const Adapter& adapter)
    : adapter_(adapter),
      longest_message_(longest_message_on(adapter)),
      can_read_(survives_broken_reads(adapter)),
      buffers_((receive_slots + send_slots) * longest_message_) {
  fi_info* info = adapter.info.get();
  const auto open = [&](auto& object, std::string_view action, const auto& call) {
    check_fabric_call(open_into(object, call), action, adapter);
  };
  open(fabric_, "open the fabric",
       [&](auto made) { return libfabric().fabric(info->fabric_attr, made, nullptr); });
  open(domain_, "open the device",
       [&](auto made) { return fi_domain(fabric_.get(), info, made, nullptr); });
  fi_av_attr table{.type = FI_AV_TABLE};
  open(peers_, "make a table of addresses",
       [&](auto made) { return fi_av_open(domain_.get(), &table, made, nullptr); });
  open_queue();
  open(endpoint_, "make an endpoint",
       [&](auto made) { return fi_endpoint(domain_.get(), info, made, nullptr); });
  for (const auto& [part, role] :
       {std::pair<fid*, std::uint64_t>{&peers_->fid, 0}, {&queue_->fid, FI_TRANSMIT | FI_RECV}}) {
    check_fabric_call(fi_ep_bind(endpoint_.get(), part, role), "set up an endpoint", adapter);
  }
  check_fabric_call(fi_enable(endpoint_.get()), "start an endpoint", adapter);

  std::size_t length = FI_NAME_MAX;
  address_.resize(length);
  check_fabric_call(fi_getname(&endpoint_->fid, address_.data(), &length), "get an address",
                    adapter);
  address_.resize(length);

  registered_buffers_ = register_own(buffers_, FI_SEND | FI_RECV);
  for (std::size_t index = 0; index < slots_.size(); ++index) {
    slots_[index].buffer = buffers_.data() + (index * longest_message_);
    (index < receive_slots ? idle_receives_ : free_slots_).push_back(&slots_[index]);
  }
  post_receives();
}

// efa's operations hold their registrations, whereas cxi's registrations hold the endpoint.
void Endpoint::stop_early() {
  if ((adapter_.info->domain_attr->mr_mode & FI_MR_ENDPOINT) == 0) {
    endpoint_.reset();
  }
}

Endpoint::~Endpoint() {
  stop_early();
  registered_buffers_.reset();
}

void Endpoint::open_queue() {
  fi_cq_attr kind{.size = 4 * slots_.size(), .format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_FD};
  const auto open = [&](auto made) { return fi_cq_open(domain_.get(), &kind, made, nullptr); };
  if (int descriptor = -1;
      open_into(queue_, open) == 0 && fi_control(&queue_->fid, FI_GETWAIT, &descriptor) == 0) {
    signal_ = descriptor;
    return;
  }
  kind.wait_obj = FI_WAIT_NONE;  // Some releases of efa can only be polled.
  check_fabric_call(open_into(queue_, open), "make a completion queue", adapter_);
}

fi_addr_t Endpoint::resolve(const std::string& address) {
  if (const auto known = resolved_.find(address); known != resolved_.end()) {
    return known->second;
  }
  fi_addr_t peer = FI_ADDR_NOTAVAIL;
  const int inserted = fi_av_insert(peers_.get(), address.data(), 1, &peer, 0, nullptr);
  check_fabric_call(inserted == 0 ? -FI_EINVAL : inserted, "take a peer's address", adapter_);
  return resolved_[address] = peer;
}

int Endpoint::register_into(Registration& registration, ByteSpan bytes, std::uint64_t access) {
  const fi_domain_attr& domain = *adapter_.info->domain_attr;
  const std::uint64_t key =
      (domain.mr_mode & FI_MR_PROV_KEY) != 0 ? 0 : random_memory_key(domain.mr_key_size);
  int result = open_into(registration.handle, [&](auto made) {
    return fi_mr_reg(domain_.get(), bytes.data(), bytes.size(), access, 0, key, 0, made, nullptr);
  });
  if (result == 0 && (domain.mr_mode & FI_MR_ENDPOINT) != 0) {
    result = fi_mr_bind(registration.handle.get(), &endpoint_->fid, 0);
    result = result == 0 ? fi_mr_enable(registration.handle.get()) : result;
  }
  registration.bytes = bytes;
  if ((domain.mr_mode & FI_MR_VIRT_ADDR) == 0) {
    registration.origin = reinterpret_cast<std::uintptr_t>(bytes.data());
  }
  return result;
}

std::shared_ptr<Registration> Endpoint::try_to_register(ByteSpan bytes, std::uint64_t access) {
  auto registration = std::make_shared<Registration>();
  return register_into(*registration, bytes, access) == 0 ? registration : nullptr;
}

std::shared_ptr<Registration> Endpoint::register_own(ByteSpan bytes, std::uint64_t access) {
  auto registration = std::make_shared<Registration>();
  check_fabric_call(register_into(*registration, bytes, access), "register memory", adapter_);
  return registration;
}

bool Endpoint::post(const std::shared_ptr<Tally>& tally, const auto& operation) {
  if (free_slots_.empty()) {
    return false;
  }
  Slot& slot = *free_slots_.back();
  if (const ssize_t result = operation(slot); result != 0) {
    tally->error = result == -FI_EAGAIN ? tally->error : static_cast<int>(-result);
    return false;
  }
  free_slots_.pop_back();
  slot.tally = tally;
  ++tally->pending;
  return true;
}

bool Endpoint::send(fi_addr_t to, ByteSpan head, ByteSpan body,
                    const std::shared_ptr<Tally>& tally) {
  return post(tally, [&](Slot& slot) {
    std::ranges::copy(body, std::ranges::copy(head, slot.buffer).out);
    return fi_send(endpoint_.get(), slot.buffer, head.size() + body.size(),
                   fi_mr_desc(registered_buffers_->handle.get()), to, &slot);
  });
}

bool Endpoint::read(fi_addr_t from, RemotePlace place, std::span<std::byte> into,
                    const Registration& registration, const std::shared_ptr<Tally>& tally) {
  return post(tally, [&](Slot& slot) {
    return fi_read(endpoint_.get(), into.data(), into.size(), fi_mr_desc(registration.handle.get()),
                   from, place.address, place.key, &slot);
  });
}

void Endpoint::post_receives() {
  for (; !idle_receives_.empty(); idle_receives_.pop_back()) {
    Slot* slot = idle_receives_.back();
    const ssize_t result =
        fi_recv(endpoint_.get(), slot->buffer, longest_message_,
                fi_mr_desc(registered_buffers_->handle.get()), FI_ADDR_UNSPEC, slot);
    if (result == -FI_EAGAIN) {
      return;
    }
    check_fabric_call(result, "post a receive", adapter_);
  }
}

void Endpoint::complete(Slot& slot, int error) {
  const std::shared_ptr<Tally> tally = std::exchange(slot.tally, nullptr);
  (tally ? free_slots_ : idle_receives_).push_back(&slot);
  if (tally) {
    --tally->pending;
    tally->error = error != 0 ? error : tally->error;
    if (tally->on_completion) {
      tally->on_completion();
    }
  }
}

bool Endpoint::poll(const std::function<void(ByteSpan)>& on_message) {
  std::array<fi_cq_msg_entry, 16> entries;  // NOLINT(*-member-init): the provider fills them.
  const ssize_t count = fi_cq_read(queue_.get(), entries.data(), entries.size());
  for (const fi_cq_msg_entry& entry : std::span(entries).first(std::max<ssize_t>(count, 0))) {
    Slot& slot = *static_cast<Slot*>(entry.op_context);
    if (!slot.tally) {
      on_message({slot.buffer, entry.len});
    }
    complete(slot, 0);
  }
  // Errors of a provider's own messages come without a context.
  if (fi_cq_err_entry failure{}; count == -FI_EAVAIL &&
                                 fi_cq_readerr(queue_.get(), &failure, 0) == 1 &&
                                 failure.op_context != nullptr) {
    complete(*static_cast<Slot*>(failure.op_context), failure.err != 0 ? failure.err : FI_EIO);
  }
  post_receives();
  return count > 0 || count == -FI_EAVAIL;
}

bool Endpoint::arm_signal() {
  fid* queue = &queue_->fid;
  return fi_trywait(fabric_.get(), &queue, 1) != -FI_EAGAIN;
}

}  // namespace hocket::detail
