// Cartesian and graph topologies. Ranks are never reordered.

#include <fmt/ranges.h>

#include <algorithm>
#include <climits>

#include "work.hpp"

static std::array<int, 2> marks;
int* const MPI_UNWEIGHTED = &marks.front();
int* const MPI_WEIGHTS_EMPTY = &marks.back();

namespace hocket::mpi {

namespace {

using Ints = std::vector<int>;

Ints ints(const int* first, int count) { return {array_of(first, count).data(), first + count}; }

Ints ranks_in(MPI_Comm comm, const int* first, int count) {
  for (const int rank : array_of(first, count)) {
    require_index(rank, comm_at(comm).size, MPI_ERR_RANK, "a rank");
  }
  return ints(first, count);
}

void write_ints(std::span<const int> values, int* out, int room) {
  std::copy_n(values.begin(), std::min(values.size(), array_of(out, room).size()), out);
}

const Topology& topology_of(MPI_Comm comm, int kind) {
  require(comm_at(comm).topology.kind == kind, MPI_ERR_TOPOLOGY,
          "the communicator has no topology of that kind");
  return comm_at(comm).topology;
}

int rank_among(MPI_Comm comm, MPI_Count nodes) {
  require(nodes <= comm_at(comm).size, MPI_ERR_ARG, "the topology has over {} ranks",
          comm_at(comm).size);
  return comm_at(comm).rank < nodes ? comm_at(comm).rank : MPI_UNDEFINED;
}

MPI_Comm with_topology(MPI_Comm comm, int color, Topology topology) {
  // Ranks must agree on these, which a distributed graph has none of.
  const std::string shape =
      fmt::format("dims {}, periods {}, edges {:x}", topology.dims, topology.periods,
                  std::hash<std::string>()(fmt::format("{}{}", topology.index, topology.edges)));
  meet(comm_at(comm).core, "a topology with " + shape).wait();
  const MPI_Comm made = split(comm_at(comm), color, 0);
  if (made != MPI_COMM_NULL) {
    comm_at(made).topology = std::move(topology);
  }
  return made;
}

Ints coordinates_of(const Topology& grid, int rank) {
  Ints coordinates(grid.dims.size());
  for (std::size_t axis = coordinates.size(); axis-- > 0; rank /= grid.dims[axis]) {
    coordinates[axis] = rank % grid.dims[axis];
  }
  return coordinates;
}

int rank_at(const Topology& grid, const auto& coordinates) {
  MPI_Count rank = 0;
  for (std::size_t axis = 0; axis < grid.dims.size(); ++axis) {
    const MPI_Count size = grid.dims[axis];
    const MPI_Count wrapped = ((coordinates[axis] % size) + size) % size;
    if (wrapped != coordinates[axis] && !grid.periods[axis]) {
      return MPI_PROC_NULL;
    }
    rank = (rank * size) + wrapped;
  }
  return static_cast<int>(rank);
}

/// Fills `factors` in falling order, each as small as it can be and none over `most`.
bool factorize(int product, std::span<const int> divisors, int most, std::span<int> factors) {
  if (product == 1 || factors.empty()) {
    std::ranges::fill(factors, 1);
    return product == 1;
  }
  return std::ranges::any_of(divisors, [&](int first) {
    return first > 1 && first <= most && product % first == 0 &&
           factorize(product / (factors[0] = first), divisors, first, factors.subspan(1));
  });
}

std::span<const int> neighbors_of(MPI_Comm comm, int rank) {
  const Topology& graph = topology_of(comm, MPI_GRAPH);
  require_index(rank, std::ssize(graph.index), MPI_ERR_RANK, "`rank`");
  return std::span(graph.edges).first(graph.index[rank]).subspan(rank ? graph.index[rank - 1] : 0);
}

}  // namespace

void Topo_test(MPI_Comm comm, int* kind) { *kind = comm_at(comm).topology.kind; }

void Dims_create(int nodes, int count, int* dims) {
  int left = nodes;
  for (const int size : array_of(dims, count)) {
    require(size == 0 || (size > 0 && left % size == 0), MPI_ERR_DIMS,
            "a dimension of {} does not fit {} nodes", size, nodes);
    left /= std::max(size, 1);
  }
  Ints divisors;
  for (int divisor = 1; divisor <= left / divisor; ++divisor) {
    if (left % divisor == 0) {
      divisors.insert(divisors.end(), {divisor, left / divisor});
    }
  }
  std::ranges::sort(divisors);
  Ints factors(std::count(dims, dims + count, 0));
  require(factorize(left, divisors, left, factors), MPI_ERR_DIMS,
          "the dimensions cannot make {} nodes", nodes);
  for (auto next = factors.begin(); int& size : array_of(dims, count)) {
    size = size != 0 ? size : *next++;
  }
}

void Cart_map(MPI_Comm comm, int count, const int* dims, const int* /*periods*/, int* rank) {
  MPI_Count nodes = 1;
  for (const int size : array_of(dims, count)) {
    require(size > 0, MPI_ERR_DIMS, "a dimension is {}, expected 1 or more", size);
    nodes = std::min<MPI_Count>(nodes * size, INT_MAX);
  }
  *rank = rank_among(comm, nodes);
}

void Cart_create(MPI_Comm comm, int count, const int* dims, const int* periods, int /*reorder*/,
                 MPI_Comm* made) {
  int rank = 0;
  Cart_map(comm, count, dims, periods, &rank);
  Topology grid{MPI_CART, ints(dims, count), ints(periods, count)};
  std::ranges::replace_if(grid.periods, std::identity(), 1);
  *made = with_topology(comm, std::min(rank, 0), grid);
}

void Cartdim_get(MPI_Comm comm, int* count) {
  *count = static_cast<int>(topology_of(comm, MPI_CART).dims.size());
}

void Cart_coords(MPI_Comm comm, int rank, int room, int* coordinates) {
  require_index(rank, comm_at(comm).size, MPI_ERR_RANK, "`rank`");
  write_ints(coordinates_of(topology_of(comm, MPI_CART), rank), coordinates, room);
}

void Cart_get(MPI_Comm comm, int room, int* dims, int* periods, int* coordinates) {
  write_ints(topology_of(comm, MPI_CART).dims, dims, room);
  write_ints(topology_of(comm, MPI_CART).periods, periods, room);
  Cart_coords(comm, comm_at(comm).rank, room, coordinates);
}

void Cart_rank(MPI_Comm comm, const int* coordinates, int* rank) {
  const Topology& grid = topology_of(comm, MPI_CART);
  *rank = rank_at(grid, array_of(coordinates, std::ssize(grid.dims)));
  require(*rank != MPI_PROC_NULL, MPI_ERR_ARG, "a coordinate lies outside the grid");
}

void Cart_shift(MPI_Comm comm, int axis, MPI_Count distance, int* source, int* destination) {
  const Topology& grid = topology_of(comm, MPI_CART);
  require_index(axis, std::ssize(grid.dims), MPI_ERR_ARG, "`direction`");
  const Ints own = coordinates_of(grid, comm_at(comm).rank);
  std::vector<MPI_Count> moved(own.begin(), own.end());
  moved[axis] = own[axis] - distance;
  *source = rank_at(grid, moved);
  moved[axis] = own[axis] + distance;
  *destination = rank_at(grid, moved);
}

void Cart_sub(MPI_Comm comm, const int* remains, MPI_Comm* made) {
  const Topology& grid = topology_of(comm, MPI_CART);
  Ints corner = coordinates_of(grid, comm_at(comm).rank);
  Topology part{MPI_CART};
  for (std::size_t axis = 0; axis < corner.size(); ++axis) {
    if (array_of(remains, std::ssize(corner))[axis]) {
      part.dims.push_back(grid.dims[axis]);
      part.periods.push_back(grid.periods[axis]);
      corner[axis] = 0;
    }
  }
  *made = with_topology(comm, rank_at(grid, corner), part);
}

void Graph_map(MPI_Comm comm, int nodes, const int* /*index*/, const int* /*edges*/, int* rank) {
  *rank = rank_among(comm, nodes);
}

void Graph_create(MPI_Comm comm, int nodes, const int* index, const int* edges, int /*reorder*/,
                  MPI_Comm* made) {
  Topology graph{.kind = MPI_GRAPH, .index = ints(index, nodes)};
  require(std::ranges::is_sorted(graph.index) && (nodes == 0 || index[0] >= 0), MPI_ERR_ARG,
          "`index` falls, expected running totals");
  graph.edges = ranks_in(comm, edges, nodes > 0 ? graph.index.back() : 0);
  *made = with_topology(comm, std::min(rank_among(comm, nodes), 0), graph);
}

void Graphdims_get(MPI_Comm comm, int* nodes, int* edges) {
  *nodes = static_cast<int>(topology_of(comm, MPI_GRAPH).index.size());
  *edges = static_cast<int>(topology_of(comm, MPI_GRAPH).edges.size());
}

void Graph_get(MPI_Comm comm, int index_room, int edge_room, int* index, int* edges) {
  write_ints(topology_of(comm, MPI_GRAPH).index, index, index_room);
  write_ints(topology_of(comm, MPI_GRAPH).edges, edges, edge_room);
}

void Graph_neighbors_count(MPI_Comm comm, int rank, int* count) {
  *count = static_cast<int>(neighbors_of(comm, rank).size());
}

void Graph_neighbors(MPI_Comm comm, int rank, int room, int* neighbors) {
  write_ints(neighbors_of(comm, rank), neighbors, room);
}

void Dist_graph_create_adjacent(MPI_Comm comm, int ins, const int* sources, const int* in_weights,
                                int outs, const int* destinations, const int* out_weights,
                                MPI_Info /*info*/, int /*reorder*/, MPI_Comm* made) {
  const bool is_weighted = in_weights != MPI_UNWEIGHTED && out_weights != MPI_UNWEIGHTED;
  *made = with_topology(comm, 0,
                        {.kind = MPI_DIST_GRAPH,
                         .sources = ranks_in(comm, sources, ins),
                         .source_weights = ints(in_weights, is_weighted ? ins : 0),
                         .destinations = ranks_in(comm, destinations, outs),
                         .destination_weights = ints(out_weights, is_weighted ? outs : 0),
                         .is_weighted = is_weighted});
}

void Dist_graph_create(MPI_Comm comm, int count, const int* sources, const int* degrees,
                       const int* destinations, const int* weights, MPI_Info /*info*/,
                       int /*reorder*/, MPI_Comm* made) {
  struct Edge {
    int peer, weight, is_incoming;
  };
  Topology graph{.kind = MPI_DIST_GRAPH, .is_weighted = weights != MPI_UNWEIGHTED};
  std::vector<std::vector<Edge>> for_each(comm_at(comm).size);
  int edge = 0;
  for (int index = 0; const int source : ranks_in(comm, sources, count)) {
    for (const int end : ranks_in(comm, destinations + edge, array_of(degrees, count)[index++])) {
      const int weight = graph.is_weighted ? array_of(weights, edge + 1).back() : 1;
      for_each[source].push_back({end, weight, 0});
      for_each[end].push_back({source, weight, 1});
      ++edge;
    }
  }
  std::vector<Edge> own;
  comm_at(comm).core.all_to_all(for_each, resized(own));
  for (const auto& [peer, weight, is_incoming] : own) {
    (is_incoming ? graph.sources : graph.destinations).push_back(peer);
    (is_incoming ? graph.source_weights : graph.destination_weights).push_back(weight);
  }
  *made = with_topology(comm, 0, graph);
}

void Dist_graph_neighbors_count(MPI_Comm comm, int* ins, int* outs, int* is_weighted) {
  const Topology& graph = topology_of(comm, MPI_DIST_GRAPH);
  *ins = static_cast<int>(graph.sources.size());
  *outs = static_cast<int>(graph.destinations.size());
  *is_weighted = graph.is_weighted;
}

void Dist_graph_neighbors(MPI_Comm comm, int ins, int* sources, int* in_weights, int outs,
                          int* destinations, int* out_weights) {
  const Topology& graph = topology_of(comm, MPI_DIST_GRAPH);
  const auto wants = [&](const int* weights) {
    return graph.is_weighted && weights != MPI_UNWEIGHTED && weights != MPI_WEIGHTS_EMPTY;
  };
  write_ints(graph.sources, sources, ins);
  write_ints(graph.source_weights, in_weights, wants(in_weights) ? ins : 0);
  write_ints(graph.destinations, destinations, outs);
  write_ints(graph.destination_weights, out_weights, wants(out_weights) ? outs : 0);
}

}  // namespace hocket::mpi

#include "entries/topologies.inc"
