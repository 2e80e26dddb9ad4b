#pragma once

#include <hocket/hocket.hpp>
#include <numeric>

#include "attributes.hpp"

namespace hocket::mpi {

/// The timeout of what nobody waits for yet.
inline constexpr auto forever = std::chrono::nanoseconds::max();

struct Errhandler : Object<Errhandler> {
  static constexpr Kind kind{"error handler", MPI_ERRHANDLER_NULL, MPI_ERR_ARG};
  static constexpr bool outlives_free = true;
  explicit Errhandler(MPI_Comm_errhandler_function* own = nullptr) : function(own) {}
  [[nodiscard]] bool is_fatal() const { return function == nullptr && handle != MPI_ERRORS_RETURN; }
  MPI_Comm_errhandler_function* function;
};

struct Group : Object<Group> {
  static constexpr Kind kind{"group", MPI_GROUP_NULL, MPI_ERR_GROUP};
  static constexpr bool outlives_free = true;
  explicit Group(std::vector<int> members = {}) : world_ranks(std::move(members)) {}
  /// Where each of `other`'s members stands in this group, or MPI_UNDEFINED.
  [[nodiscard]] std::vector<int> ranks_of(const Group& other) const;
  [[nodiscard]] int compare(const Group& other) const;
  std::vector<int> world_ranks;
};

struct Topology {
  int kind = MPI_UNDEFINED;
  std::vector<int> dims{}, periods{};
  std::vector<int> index{}, edges{};
  std::vector<int> sources{}, source_weights{}, destinations{}, destination_weights{};
  bool is_weighted = false;
};

struct Comm : Object<Comm> {
  static constexpr Kind kind{"communicator", MPI_COMM_NULL, MPI_ERR_COMM,
                             "; MPI_Init must come first, and the program must have been built "
                             "for MPICH or Intel MPI, not Open MPI"};
  Comm(Communicator communicator, std::vector<int> world_ranks);
  ~Comm();

  /// A communicator of `ranks`, or null for a caller that is not among them. It does not block.
  MPI_Comm derive(const std::vector<int>& ranks, int tag = 0);
  /// Its own if it has one, and else that of the world.
  [[nodiscard]] std::shared_ptr<Errhandler> handler() const;

  Communicator core;
  int rank;
  int size;
  std::shared_ptr<Group> group;
  std::shared_ptr<Errhandler> errhandler;
  Topology topology;
  Labels labels;
  std::atomic<bool> has_failed = false;  ///< And the program was told.
  bool is_retired = false;
};

inline Comm& comm_at(MPI_Comm handle) {
  Comm& comm = Table<Comm>::at(handle);
  require(!comm.is_retired, MPI_ERR_OTHER, "MPI_Finalize has been called");
  return comm;
}

inline std::vector<int> ranks_from(int first, int count) {
  std::vector<int> ranks(count);
  std::iota(ranks.begin(), ranks.end(), first);
  return ranks;
}

/// Collective. Orders ranks as `MPI_Comm_split` does.
MPI_Comm split(Comm& comm, int color, int key);
/// Closes every communicator once its other ranks are done with it.
void retire_all();
/// Prints `text`, tells the other ranks and exits.
[[noreturn]] void end_process(Comm* comm, const std::string& text, int status, int error_class);
/// The value of an info key, or "".
std::string info_value(MPI_Info info, const char* key);

}  // namespace hocket::mpi
