// Info objects. Their hints change nothing.

#include <algorithm>
#include <cstring>

#include "work.hpp"

namespace hocket::mpi {

namespace {

struct Info : Object<Info> {
  static constexpr Kind kind{"info", MPI_INFO_NULL, MPI_ERR_INFO};
  using Pair = std::pair<std::string, std::string>;
  explicit Info(std::vector<Pair> given = {}) : pairs(std::move(given)) {}
  Pair* find(const char* key) {
    require_index(static_cast<MPI_Count>(std::strlen(key)) - 1, MPI_MAX_INFO_KEY, MPI_ERR_INFO_KEY,
                  "the index of the key's last character");
    const auto found = std::ranges::find(pairs, key, &Pair::first);
    return found != pairs.end() ? &*found : nullptr;
  }
  std::vector<Pair> pairs;
};

[[maybe_unused]] const int environment = Table<Info>::give(std::make_shared<Info>(), MPI_INFO_ENV);

Info& info_at(MPI_Info info) { return Table<Info>::at(info); }

}  // namespace

std::string info_value(MPI_Info info, const char* key) {
  const Info::Pair* pair = info != MPI_INFO_NULL ? info_at(info).find(key) : nullptr;
  return pair != nullptr ? pair->second : "";
}

void Info_create(MPI_Info* info) { *info = Table<Info>::give(std::make_shared<Info>()); }
void Info_create_env(int /*argc*/, char** /*argv*/, MPI_Info* info) { Info_create(info); }
void Info_free(MPI_Info* info) { Table<Info>::take_back(info); }

void Info_dup(MPI_Info info, MPI_Info* copy) {
  *copy = Table<Info>::give(std::make_shared<Info>(info_at(info).pairs));
}

void Info_set(MPI_Info info, const char* key, const char* value) {
  require(value != nullptr && std::strlen(value) <= MPI_MAX_INFO_VAL, MPI_ERR_INFO_VALUE,
          "the value is null, or longer than {}", MPI_MAX_INFO_VAL);
  Info::Pair* pair = info_at(info).find(key);
  (pair != nullptr ? *pair : info_at(info).pairs.emplace_back()) = {key, value};
}

void Info_delete(MPI_Info info, const char* key) {
  const Info::Pair* pair = info_at(info).find(key);
  require(pair != nullptr, MPI_ERR_INFO_NOKEY, "the info has no key \"{}\"", key);
  std::erase(info_at(info).pairs, Info::Pair(*pair));
}

void Info_get_string(MPI_Info info, const char* key, int* room, char* value, int* flag) {
  const Info::Pair* pair = info_at(info).find(key);
  *flag = pair != nullptr;
  if (*flag) {
    if (*room > 0) {
      write_text(pair->second, value, *room);
    }
    *room = static_cast<int>(pair->second.size()) + 1;
  }
}

void Info_get(MPI_Info info, const char* key, int length, char* value, int* flag) {
  int room = std::min(length, MPI_MAX_INFO_VAL) + 1;
  Info_get_string(info, key, &room, value, flag);
}

void Info_get_valuelen(MPI_Info info, const char* key, int* length, int* flag) {
  int room = 0;
  Info_get_string(info, key, &room, nullptr, flag);
  *length = *flag ? room - 1 : *length;
}

void Info_get_nkeys(MPI_Info info, int* count) {
  *count = static_cast<int>(info_at(info).pairs.size());
}

void Info_get_nthkey(MPI_Info info, int index, char* key) {
  require_index(index, std::ssize(info_at(info).pairs), MPI_ERR_ARG, "`n`");
  write_text(info_at(info).pairs[index].first, key, MPI_MAX_INFO_KEY + 1);
}

void Comm_set_info(MPI_Comm comm, MPI_Info /*info*/) { comm_at(comm); }

void Comm_get_info(MPI_Comm comm, MPI_Info* in_use) {
  comm_at(comm);
  Info_create(in_use);
}

}  // namespace hocket::mpi

#include "entries/info.inc"
