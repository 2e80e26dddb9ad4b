// The attributes and names of communicators and datatypes.

#include <algorithm>
#include <climits>
#include <map>

#include "work.hpp"

namespace hocket::mpi {

struct Keyval : Object<Keyval> {
  static constexpr Kind kind{"attribute key", MPI_KEYVAL_INVALID, MPI_ERR_KEYVAL};
  Keyval(MPI_Copy_function* copier, MPI_Delete_function* deleter, void* extra)
      : on_copy(copier), on_delete(deleter), state(extra) {}
  MPI_Copy_function* on_copy;
  MPI_Delete_function* on_delete;
  void* state;
};

namespace {

void check_callback(int code) {
  require(code == MPI_SUCCESS, MPI_ERR_OTHER, "an attribute's callback returned {}", code);
}

void get_attribute(const Labels& labels, int keyval, void* value, int* flag) {
  const Keyval* key = &Table<Keyval>::at(keyval);
  require_pointer(value, "attribute_val");
  const std::lock_guard lock(state_mutex);
  const auto found = std::ranges::find_if(
      labels.attributes, [&](const auto& attribute) { return attribute.first.get() == key; });
  *flag = found != labels.attributes.end();
  if (*flag) {
    *static_cast<void**>(value) = found->second;
  }
}

void delete_attribute(Labels& labels, int owner, int keyval) {
  const std::shared_ptr<Keyval> key = Table<Keyval>::at(keyval).shared_from_this();
  void* value = nullptr;
  int is_set = 0;
  get_attribute(labels, keyval, static_cast<void*>(&value), &is_set);
  if (is_set && key->on_delete != nullptr) {
    check_callback(key->on_delete(owner, keyval, value, key->state));
  }
  const std::lock_guard lock(state_mutex);
  std::erase_if(labels.attributes, [&](const auto& attribute) { return attribute.first == key; });
}

void set_attribute(Labels& labels, int owner, int keyval, void* value) {
  const std::shared_ptr<Keyval> key = Table<Keyval>::at(keyval).shared_from_this();
  delete_attribute(labels, owner, keyval);
  const std::lock_guard lock(state_mutex);
  labels.attributes.emplace_back(key, value);
}

auto attributes_in(const Labels& labels) {
  const std::lock_guard lock(state_mutex);
  return labels.attributes;
}

Labels& labels_of_type(MPI_Datatype type) { return Table<Datatype>::at(type).labels; }

}  // namespace

void Labels::copy_attributes(int owner, Labels& to) const {
  for (const auto& [key, value] : attributes_in(*this)) {
    void* copy = nullptr;
    int is_kept = 0;
    if (key->on_copy != nullptr) {
      check_callback(
          key->on_copy(owner, key->handle, key->state, value, static_cast<void*>(&copy), &is_kept));
    }
    if (is_kept) {
      to.attributes.emplace_back(key, copy);
    }
  }
}

void Labels::delete_attributes(int owner) {
  for (auto left = attributes_in(*this); !left.empty(); left = attributes_in(*this)) {
    delete_attribute(*this, owner, left.back().first->handle);
  }
}

void Comm_create_keyval(MPI_Copy_function* copier, MPI_Delete_function* deleter, int* keyval,
                        void* state) {
  *keyval = Table<Keyval>::give(std::make_shared<Keyval>(copier, deleter, state));
}

void Comm_free_keyval(int* keyval) { Table<Keyval>::take_back(keyval); }

void Comm_get_attr(MPI_Comm comm, int keyval, void* value, int* flag) {
  const Labels& labels = comm_at(comm).labels;
  static auto* predefined = new std::map<int, int>{
      {MPI_TAG_UB, INT_MAX},    {MPI_HOST, MPI_PROC_NULL},
      {MPI_IO, MPI_ANY_SOURCE}, {MPI_WTIME_IS_GLOBAL, 0},
      {MPI_APPNUM, 0},          {MPI_UNIVERSE_SIZE, comm_at(MPI_COMM_WORLD).size}};
  if (keyval != MPI_LASTUSEDCODE && !predefined->contains(keyval)) {
    return get_attribute(labels, keyval, value, flag);
  }
  require_pointer(value, "attribute_val");
  *static_cast<int**>(value) =
      keyval == MPI_LASTUSEDCODE ? last_used_class() : &predefined->at(keyval);
  *flag = 1;
}

void Comm_set_attr(MPI_Comm comm, int keyval, void* value) {
  set_attribute(comm_at(comm).labels, comm, keyval, value);
}

void Comm_delete_attr(MPI_Comm comm, int keyval) {
  delete_attribute(comm_at(comm).labels, comm, keyval);
}

void Comm_set_name(MPI_Comm comm, const char* name) { comm_at(comm).labels.name = name; }

void Comm_get_name(MPI_Comm comm, char* name, int* length) {
  *length = write_text(comm == MPI_COMM_NULL ? "MPI_COMM_NULL" : comm_at(comm).labels.name, name,
                       MPI_MAX_OBJECT_NAME);
}

void Type_get_attr(MPI_Datatype type, int keyval, void* value, int* flag) {
  get_attribute(labels_of_type(type), keyval, value, flag);
}

void Type_set_attr(MPI_Datatype type, int keyval, void* value) {
  set_attribute(labels_of_type(type), type, keyval, value);
}

void Type_delete_attr(MPI_Datatype type, int keyval) {
  delete_attribute(labels_of_type(type), type, keyval);
}

void Type_set_name(MPI_Datatype type, const char* name) { labels_of_type(type).name = name; }

void Type_get_name(MPI_Datatype type, char* name, int* length) {
  *length = write_text(type == MPI_DATATYPE_NULL ? "MPI_DATATYPE_NULL" : labels_of_type(type).name,
                       name, MPI_MAX_OBJECT_NAME);
}

}  // namespace hocket::mpi

int MPI_DUP_FN(MPI_Comm /*owner*/, int /*keyval*/, void* /*state*/, void* value, void* copy,
               int* is_kept) {
  *static_cast<void**>(copy) = value;
  *is_kept = 1;
  return MPI_SUCCESS;
}

#include "entries/attributes.inc"
