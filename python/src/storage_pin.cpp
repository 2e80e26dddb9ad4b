#include "storage_pin.hpp"

#include <unordered_map>

namespace hocket::python {

namespace {

struct StorageApi {
  nb::object torch = nb::module_::import_("torch");
  nb::object cpu = torch.attr("device")("cpu");
  nb::object borrow = torch.attr("_C").attr("_construct_storage_from_data_pointer");
  nb::object type = torch.attr("UntypedStorage");
  nb::object swap = nb::getattr(type, "_swap_data_ptr_", nb::handle());
  nb::object data_ptr = type.attr("data_ptr");
  nb::object is_shared = type.attr("is_shared");
};

// Not a static initialiser, whose lock would be held while the import lets go of the GIL.
const StorageApi& storage_api() {
  static const StorageApi* api = nullptr;
  if (api == nullptr) {
    api = new StorageApi;
  }
  return *api;
}

struct Pinned {
  nb::object owner;
  nb::object address;
  int pins = 0;
};

std::unordered_map<PyObject*, Pinned>& pinned_storages() {
  static auto& all = *new std::unordered_map<PyObject*, Pinned>;
  return all;
}

}  // namespace

bool StoragePin::suits(nb::handle storage) {
  const StorageApi& api = storage_api();
  return api.swap && storage.type().is(api.type) && api.is_shared(storage).is(Py_False);
}

StoragePin::StoragePin(nb::handle storage) : storage_(storage) {
  const StorageApi& api = storage_api();
  nb::object address = api.data_ptr(storage);
  nb::object owner = api.borrow(address, api.cpu, nb::len(storage));
  Pinned& pinned = pinned_storages()[storage.ptr()];
  if (pinned.pins == 0) {
    api.swap(storage, owner);
    pinned = {std::move(owner), std::move(address)};
  }
  ++pinned.pins;
}

StoragePin::~StoragePin() {
  const auto found = pinned_storages().find(storage_.ptr());
  if (--found->second.pins > 0) {
    return;
  }
  Pinned last = std::move(pinned_storages().extract(found).mapped());
  const nb::error_scope in_flight;
  try {
    if (const StorageApi& api = storage_api(); api.data_ptr(storage_).equal(last.address)) {
      api.swap(storage_, last.owner);
    }
  } catch (...) {
    last.owner.release();  // The storage may still use the memory.
  }
}

}  // namespace hocket::python
