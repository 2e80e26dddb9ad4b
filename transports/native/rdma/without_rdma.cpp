#include "base/errors.hpp"
#include "native/rdma/rdma.hpp"

namespace hocket::detail {

bool has_rdma_device() { return false; }

void check_rdma_available() {
  fail(ErrorCode::unsupported, "hocket was built without libfabric's headers");
}

std::vector<std::string> describe_fabrics(const Peer& /*self*/) {
  return {"none, as hocket was built without libfabric's headers"};
}

std::unique_ptr<Transport> make_rdma_transport(const Members& /*members*/, FutexEvent& /*wakeup*/,
                                               Transport::Observer& /*observer*/,
                                               const PartFinder& /*part_around*/) {
  return nullptr;
}

}  // namespace hocket::detail
