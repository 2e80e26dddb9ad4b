// Copies to several devices within one process.

#include "hocket/tensor.hpp"
#include "tensor/impl.hpp"
#include "tensor/storage.hpp"

namespace hocket {

namespace detail {
namespace {

/// All of them first, so that a bad device is refused before anything is copied.
std::vector<Device> resolve_devices(std::vector<Device> devices) {
  for (Device& device : devices) {
    device = resolve_device(device);
  }
  return devices;
}

/// A bucket's tensors on `device`. `flat` is filled on first need and serves the later devices.
std::vector<Tensor> bucket_on(Device device, const std::vector<Tensor>& bucket, Tensor& flat) {
  if (bucket[0].device() == device) {
    return bucket;
  }
  if (bucket.size() == 1 || bucket[0].layout() == Layout::sparse_coo) {
    std::vector<Tensor> copies = bucket;
    for (Tensor& copy : copies) {
      copy = copy.to(device);
    }
    return copies;
  }
  if (flat.numel() == 0) {
    flat = flatten_dense_tensors(bucket);
  }
  return unflatten_dense_tensors(flat.to(device), bucket);
}

}  // namespace
}  // namespace detail

std::vector<Tensor> broadcast(const Tensor& tensor, const std::vector<Device>& devices) {
  std::vector<Tensor> copies;
  for (const Device device : detail::resolve_devices(devices)) {
    copies.push_back(tensor.to(device));
  }
  return copies;
}

std::vector<std::vector<Tensor>> broadcast_coalesced(const std::vector<Tensor>& tensors,
                                                     const std::vector<Device>& devices,
                                                     std::size_t max_bytes) {
  const std::vector<Device> targets = detail::resolve_devices(devices);
  std::vector<std::vector<Tensor>> copies(targets.size(), tensors);
  for (const detail::Bucket& bucket : detail::fill_buckets(tensors, max_bytes)) {
    Tensor flat;
    for (std::size_t target = 0; target < targets.size(); ++target) {
      const std::vector<Tensor> arrived = detail::bucket_on(targets[target], bucket.tensors, flat);
      for (std::size_t member = 0; member < arrived.size(); ++member) {
        copies[target][bucket.positions[member]] = arrived[member];
      }
    }
  }
  return copies;
}

}  // namespace hocket
