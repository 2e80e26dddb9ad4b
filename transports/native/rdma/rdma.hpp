#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/futex_event.hpp"
#include "mesh/members.hpp"
#include "native/transport.hpp"

// All that the rest of the library sees of libfabric.

namespace hocket::detail {

/// The part of the present collective's input or output that holds a byte. Empty if none does.
using PartFinder = std::function<std::span<const std::byte>(const std::byte*)>;

/// By the kernel's word, without loading libfabric.
bool has_rdma_device();

/// Throws `unsupported`, with the cause, if this process cannot use a fabric.
void check_rdma_available();

/// For people: a line for each device that libfabric offers, and one on which `self` would use.
std::vector<std::string> describe_fabrics(const Peer& self);

/// Null in a build without libfabric's headers. The endpoint is opened for the first link.
std::unique_ptr<Transport> make_rdma_transport(const Members& members, FutexEvent& wakeup,
                                               Transport::Observer& observer,
                                               const PartFinder& part_around);

}  // namespace hocket::detail
