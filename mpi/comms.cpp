// Making communicators, and retiring them.

#include <algorithm>
#include <list>

#include "work.hpp"

namespace hocket::mpi {

namespace {

/// A rank that closed at once would fail a receive that another has posted only to cancel it. So a
/// communicator closes after a last barrier, which nobody waits for before MPI_Finalize.
struct Retiree {
  /// No call is left to return an error from, so it is printed.
  void attempt(const auto& step) {
    try {
      step();
    } catch (const Error& error) {
      const int error_class = current_failure(nullptr).error_class;
      is_fatal ? end_process(nullptr, error.what(), 1, error_class) : print_line(error.what());
      has_failed = true;
    }
  }
  void close() {
    if (!has_failed) {
      attempt([&] { barrier.wait(), core.close(); });
    }
  }

  Communicator core;
  bool is_fatal;
  bool has_failed = false;
  Request barrier{};
};

auto& retirees = *new std::list<Retiree>;  // Never destroyed, as MPI_Finalize may run during exit.

std::list<Retiree> take_retirees() {
  const std::lock_guard lock(state_mutex);
  return std::exchange(retirees, {});
}

void retire(Comm& comm) {
  if (std::exchange(comm.is_retired, true) || comm.has_failed || comm.size == 1) {
    return;
  }
  Retiree retiree{std::move(comm.core), comm.errhandler->is_fatal()};
  retiree.attempt(
      [&] { (retiree.barrier = meet(retiree.core, "MPI_Comm_free")).set_timeout(forever); });
  const std::lock_guard lock(state_mutex);
  retirees.push_back(std::move(retiree));
}

/// Stops at the first that has not finished, which goes to the back.
void close_finished() {
  std::list<Retiree> left = take_retirees();
  for (; !left.empty() && left.front().barrier.is_completed(); left.pop_front()) {
    left.front().close();
  }
  if (!left.empty()) {
    left.splice(left.end(), left, left.begin());
  }
  const std::lock_guard lock(state_mutex);
  retirees.splice(retirees.end(), left);
}

std::vector<int> ranks_for(const Comm& parent, MPI_Group group) {
  std::vector<int> ranks = parent.group->ranks_of(Table<Group>::at(group));
  require(std::ranges::count(ranks, MPI_UNDEFINED) == 0, MPI_ERR_GROUP,
          "the group has a rank that the communicator lacks");
  return ranks;
}

}  // namespace

Comm::Comm(Communicator communicator, std::vector<int> world_ranks)
    : core(std::move(communicator)),
      rank(core.rank()),
      size(core.size()),
      group(std::make_shared<Group>(std::move(world_ranks))) {}

Comm::~Comm() { retire(*this); }

MPI_Comm Comm::derive(const std::vector<int>& ranks, int tag) {
  close_finished();
  if (std::ranges::count(ranks, rank) == 0) {
    return MPI_COMM_NULL;
  }
  std::vector<int> members(ranks.size());
  std::ranges::transform(ranks, members.begin(), [&](int own) { return group->world_ranks[own]; });
  const auto made = std::make_shared<Comm>(core.subgroup(ranks, tag), std::move(members));
  made->errhandler = handler();
  return Table<Comm>::give(made);
}

MPI_Comm Held::own_copy_of(MPI_Comm comm) {
  Comm& parent = comm_at(comm);
  meet(parent.core, "a persistent collective's _init").wait();
  MPI_Comm handle = parent.derive(ranks_from(0, parent.size));
  const std::shared_ptr<Comm> copy = Table<Comm>::hold(handle);
  Table<Comm>::take_back(&handle);
  objects.push_back(copy);
  return copy->handle;
}

MPI_Comm split(Comm& comm, int color, int key) {
  const std::shared_ptr<Comm> held = comm.shared_from_this();
  std::vector<std::array<int, 3>> all(comm.size);
  comm.core.all_gather(std::array{color, key, comm.rank},
                       borrowed(all.data(), 3 * all.size(), DType::int32));
  std::ranges::sort(all);
  std::vector<int> ranks;
  for (const auto& [its_color, its_key, rank] : all) {
    require(its_color >= 0 || its_color == MPI_UNDEFINED, MPI_ERR_ARG,
            "the color of rank {} is {}, expected 0 or more, or MPI_UNDEFINED", rank, its_color);
    ranks.insert(ranks.end(), its_color == color && color != MPI_UNDEFINED, rank);
  }
  return comm.derive(ranks);
}

void retire_all() {
  for (const std::shared_ptr<Comm>& comm : Table<Comm>::all()) {
    retire(*comm);
  }
  for (Retiree& retiree : take_retirees()) {
    retiree.barrier.set_timeout(std::nullopt);  // Every rank has come this far.
    retiree.close();
  }
}

void Comm_rank(MPI_Comm comm, int* rank) { *rank = comm_at(comm).rank; }
void Comm_size(MPI_Comm comm, int* size) { *size = comm_at(comm).size; }
void Comm_get_parent(MPI_Comm* parent) { *parent = MPI_COMM_NULL; }
void Comm_test_inter(MPI_Comm comm, int* flag) { *flag = (comm_at(comm), 0); }

void Comm_group(MPI_Comm comm, MPI_Group* group) {
  *group = Table<Group>::give(comm_at(comm).group);
}

void Comm_compare(MPI_Comm first, MPI_Comm second, int* result) {
  *result = comm_at(first).group->compare(*comm_at(second).group);
  *result = *result == MPI_IDENT && first != second ? MPI_CONGRUENT : *result;
}

void Comm_dup(Work& work, MPI_Comm comm, MPI_Comm* made) {
  Comm& parent = work.collective_on(comm);
  Labels labels;
  parent.labels.copy_attributes(comm, labels);
  work.request = meet(parent.core, "MPI_Comm_dup");
  *made = parent.derive(ranks_from(0, parent.size));
  comm_at(*made).topology = parent.topology;
  comm_at(*made).labels = std::move(labels);
}

void Comm_dup_with_info(Work& work, MPI_Comm comm, MPI_Info /*info*/, MPI_Comm* made) {
  Comm_dup(work, comm, made);
}

void Comm_create(MPI_Comm comm, MPI_Group group, MPI_Comm* made) {
  const std::vector<int> ranks = ranks_for(comm_at(comm), group);
  const auto own = std::ranges::find(ranks, comm_at(comm).rank);
  *made = split(comm_at(comm), own != ranks.end() ? ranks.front() : MPI_UNDEFINED,
                static_cast<int>(own - ranks.begin()));
  require(own == ranks.end() || comm_at(comm).group->ranks_of(*comm_at(*made).group) == ranks,
          MPI_ERR_GROUP, "the group's members did not all give that group");
}

void Comm_create_group(MPI_Comm comm, MPI_Group group, int tag, MPI_Comm* made) {
  require(tag >= 0, MPI_ERR_TAG, "the tag is {}, expected 0 or more", tag);
  // Tag 0 is that of the calls which all ranks make.
  *made = comm_at(comm).derive(ranks_for(comm_at(comm), group), tag != 0 ? tag : -1);
  if (*made != MPI_COMM_NULL) {
    meet(comm_at(*made).core, "MPI_Comm_create_group").wait();
  }
}

void Comm_split(MPI_Comm comm, int color, int key, MPI_Comm* made) {
  *made = split(comm_at(comm), color, key);
}

void Comm_split_type(MPI_Comm comm, int type, int key, MPI_Info info, MPI_Comm* made) {
  const bool is_by_host = type == MPI_COMM_TYPE_SHARED ||
                          (type == MPI_COMM_TYPE_HW_GUIDED &&
                           info_value(info, "mpi_hw_resource_type") == "mpi_shared_memory");
  Comm_split(comm, is_by_host ? comm_at(comm).core.host() : MPI_UNDEFINED, key, made);
}

void Comm_free(MPI_Comm* comm) {
  Table<Comm>::freeable(*comm).labels.delete_attributes(*comm);
  Table<Comm>::take_back(comm);
  close_finished();
}

}  // namespace hocket::mpi

#include "entries/comms.inc"
