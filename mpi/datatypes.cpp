// Derived datatypes. Where the standard and MPICH differ on their bounds, these are MPICH's.

#include <algorithm>

#include "work.hpp"

namespace hocket::mpi {

namespace {

using Type = std::shared_ptr<Datatype>;

Type type_at(MPI_Datatype handle) { return Table<Datatype>::at(handle).shared_from_this(); }

Type made_of(const Datatype::Run& run) {
  Type type = std::make_shared<Datatype>();
  type->add(run);
  return type;
}

Type with_bounds(Type type, MPI_Count lb, MPI_Count extent) {
  type->lb = lb;
  type->extent = extent;
  type->has_bounds = true;
  return type;
}

/// Files the constructor's numbers by their C type, as MPI_Type_get_contents returns them.
template <class Count>
MPI_Datatype give_type(const Type& type, int combiner, std::span<const MPI_Datatype> olds,
                       const auto&... arguments) {
  auto& wide = std::is_same_v<Count, int> ? type->addresses : type->large_counts;
  const auto file = [&]<class T>(T number) {
    std::is_same_v<T, int> ? type->integers.push_back(static_cast<int>(number))
                           : wide.push_back(number);
  };
  [[maybe_unused]] const auto file_any = [&]<class T>(const T& argument) {
    if constexpr (std::is_integral_v<T>) {
      file(argument);
    } else {
      std::ranges::for_each(argument, file);
    }
  };
  (file_any(arguments), ...);
  type->combiner = combiner;
  std::ranges::transform(olds, std::back_inserter(type->ingredients), type_at);
  return Table<Datatype>::give(type);
}

/// One of `lengths` or `olds` serves every block. Offsets count in `unit` bytes.
Type of_blocks(auto lengths, auto offsets, std::span<const MPI_Datatype> olds, MPI_Count unit) {
  Type type = std::make_shared<Datatype>();
  for (std::size_t index = 0; index < offsets.size(); ++index) {
    type->add({type_at(olds[index % olds.size()]), checked_product(offsets[index], unit),
               lengths[index % lengths.size()]});
  }
  return type;
}

/// Builds an array's type from its fastest axis outwards. `select` adds what is taken of an axis.
Type of_array(auto sizes, int order, MPI_Datatype old, auto select) {
  require(order == MPI_ORDER_C || order == MPI_ORDER_FORTRAN, MPI_ERR_ARG, "`order` is {}", order);
  require(!sizes.empty(), MPI_ERR_ARG, "`ndims` is 0, expected 1 or more");
  Type inner = type_at(old);
  for (std::size_t step = 0; step < sizes.size(); ++step) {
    const std::size_t axis = order == MPI_ORDER_C ? sizes.size() - 1 - step : step;
    require_count(sizes[axis]);
    const MPI_Count extent = checked_product(sizes[axis], inner->extent);
    const Type outer = std::make_shared<Datatype>();
    select(axis, *outer, inner);
    inner = with_bounds(outer, 0, extent);
  }
  return inner;
}

MPI_Datatype give_f90(MPI_Datatype like, int combiner, auto... arguments) {
  require(like != MPI_DATATYPE_NULL, MPI_ERR_ARG, "no type has that precision and range");
  const Type type = made_of({type_at(like)});
  type->is_committed = true;
  return give_type<int>(type, combiner, {}, arguments...);
}

MPI_Datatype real_for(int digits, int range, MPI_Datatype single, MPI_Datatype twice) {
  const MPI_Datatype wide = digits <= 15 && range <= 307 ? twice : MPI_DATATYPE_NULL;
  return digits <= 6 && range <= 37 ? single : wide;
}

void widen(MPI_Count& start, MPI_Count& length, bool is_first, MPI_Count low, MPI_Count high) {
  const MPI_Count end = is_first ? high : std::max(start + length, high);
  start = is_first ? low : std::min(start, low);
  length = checked_product(start, -1, end);
}

}  // namespace

void Datatype::add(const Run& run) {
  const Datatype& item = *run.type;
  require_count(std::min(run.length, run.blocks));
  const MPI_Count items = checked_product(run.blocks, run.length);
  if (items == 0) {
    return;
  }
  const MPI_Count along = checked_product(run.length - 1, item.extent);
  const MPI_Count across = checked_product(run.blocks - 1, run.stride);
  const MPI_Count low = run.offset + std::min(along, {}) + std::min(across, {});
  const MPI_Count high = run.offset + std::max(along, {}) + std::max(across, {});
  widen(lb, extent, !std::exchange(has_bounds, true), low + item.lb, high + item.lb + item.extent);
  if (item.size == 0) {
    return;
  }
  const MPI_Count bytes = checked_product(items, item.size);
  is_dense = is_dense && item.is_dense && (run.length == 1 || item.extent == item.size) &&
             (run.blocks == 1 || run.stride == run.length * item.size) &&
             (size == 0 || run.offset + item.true_lb == true_lb + size);
  widen(true_lb, true_extent, size == 0, low + item.true_lb,
        high + item.true_lb + item.true_extent);
  basic = size == 0 || basic == item.basic ? item.basic : nullptr;
  size = checked_product(bytes, 1, size);
  elements += items * item.elements;
  alignment = std::max(alignment, item.alignment);
  runs.push_back(run);
}

template <class Count>
void Type_contiguous(Count count, MPI_Datatype old, MPI_Datatype* made) {
  *made = give_type<Count>(made_of({type_at(old), 0, count}), MPI_COMBINER_CONTIGUOUS, {&old, 1},
                           count);
}

template <class Count>
void Type_vector(Count count, Count length, Count stride, MPI_Datatype old, MPI_Datatype* made) {
  const MPI_Count bytes = checked_product(stride, type_at(old)->extent);
  *made = give_type<Count>(made_of({type_at(old), 0, length, count, bytes}), MPI_COMBINER_VECTOR,
                           {&old, 1}, count, length, stride);
}

template <class Count>
void Type_create_hvector(Count count, Count length, MPI_Aint stride, MPI_Datatype old,
                         MPI_Datatype* made) {
  *made = give_type<Count>(made_of({type_at(old), 0, length, count, stride}), MPI_COMBINER_HVECTOR,
                           {&old, 1}, count, length, stride);
}

/// For the four indexed constructors. `lengths` is an array, or one for all.
template <class Count>
MPI_Datatype indexed(int combiner, Count count, std::span<const Count> lengths, const auto* offsets,
                     MPI_Datatype old) {
  const bool is_in_items =
      combiner == MPI_COMBINER_INDEXED || combiner == MPI_COMBINER_INDEXED_BLOCK;
  return give_type<Count>(of_blocks(lengths, array_of(offsets, count), {&old, 1},
                                    is_in_items ? type_at(old)->extent : 1),
                          combiner, {&old, 1}, count, lengths, array_of(offsets, count));
}

void Type_indexed(auto count, auto* lengths, auto* offsets, MPI_Datatype old, MPI_Datatype* made) {
  *made = indexed(MPI_COMBINER_INDEXED, count, {array_of(lengths, count)}, offsets, old);
}

void Type_create_hindexed(auto count, auto* lengths, auto* offsets, MPI_Datatype old,
                          MPI_Datatype* made) {
  *made = indexed(MPI_COMBINER_HINDEXED, count, {array_of(lengths, count)}, offsets, old);
}

void Type_create_indexed_block(auto count, auto length, auto* offsets, MPI_Datatype old,
                               MPI_Datatype* made) {
  *made = indexed(MPI_COMBINER_INDEXED_BLOCK, count, {&length, 1}, offsets, old);
}

void Type_create_hindexed_block(auto count, auto length, auto* offsets, MPI_Datatype old,
                                MPI_Datatype* made) {
  *made = indexed(MPI_COMBINER_HINDEXED_BLOCK, count, {&length, 1}, offsets, old);
}

template <class Count>
void Type_create_struct(Count count, const Count* lengths, const MPI_Aint* offsets,
                        const MPI_Datatype* olds, MPI_Datatype* made) {
  const std::span types = array_of(olds, count);
  const Type type = of_blocks(array_of(lengths, count), array_of(offsets, count), types, 1);
  const auto marked = [&](MPI_Datatype marker, MPI_Count otherwise) {
    const auto found = std::ranges::find(types, marker);
    return found != types.end() ? offsets[found - types.begin()] : otherwise;
  };
  const MPI_Count padding = (type->alignment - (type->extent % type->alignment)) % type->alignment;
  const bool is_mixed = std::ranges::adjacent_find(types, std::not_equal_to()) != types.end();
  const MPI_Count ub = marked(MPI_UB, type->lb + type->extent + (is_mixed ? padding : 0));
  type->lb = marked(MPI_LB, type->lb);
  type->extent = ub - type->lb;
  *made = give_type<Count>(type, MPI_COMBINER_STRUCT, types, count, array_of(lengths, count),
                           array_of(offsets, count));
}

template <class Count>
void Type_create_subarray(int axes, const Count* sizes, const Count* lengths, const Count* starts,
                          int order, MPI_Datatype old, MPI_Datatype* made) {
  const auto select = [&](std::size_t axis, Datatype& outer, const Type& inner) {
    const MPI_Count length = array_of(lengths, axes)[axis];
    require_index(array_of(starts, axes)[axis], sizes[axis] - length + 1, MPI_ERR_ARG, "a start");
    outer.add({inner, starts[axis] * inner->extent, length});
  };
  *made = give_type<Count>(of_array(array_of(sizes, axes), order, old, select),
                           MPI_COMBINER_SUBARRAY, {&old, 1}, axes, array_of(sizes, axes),
                           array_of(lengths, axes), array_of(starts, axes), order);
}

template <class Count>
void Type_create_darray(int size, int rank, int axes, const Count* sizes, const int* ways,
                        const int* lengths, const int* grid, int order, MPI_Datatype old,
                        MPI_Datatype* made) {
  std::vector<MPI_Count> places(array_of(grid, axes).size());
  MPI_Count ranks = 1;
  for (int axis = axes; axis-- > 0; ranks = checked_product(ranks, grid[axis])) {
    require(grid[axis] > 0, MPI_ERR_ARG, "the grid has a dimension of {}", grid[axis]);
    places[axis] = rank / ranks % grid[axis];
  }
  require(ranks == size, MPI_ERR_ARG, "the grid has {} ranks, expected {}", ranks, size);
  require_index(rank, size, MPI_ERR_RANK, "`rank`");
  const auto select = [&](std::size_t axis, Datatype& outer, const Type& inner) {
    const bool is_cyclic = array_of(ways, axes)[axis] == MPI_DISTRIBUTE_CYCLIC;
    const MPI_Count all = sizes[axis];
    const MPI_Count share = std::max<MPI_Count>((all + grid[axis] - 1) / grid[axis], 1);
    MPI_Count length = array_of(lengths, axes)[axis];
    if (length == MPI_DISTRIBUTE_DFLT_DARG || ways[axis] == MPI_DISTRIBUTE_NONE) {
      length = is_cyclic ? 1 : share;
    }
    require(length >= (is_cyclic ? 1 : share), MPI_ERR_ARG, "a block of {} is too short", length);
    const MPI_Count first = std::min(places[axis] * length, all);
    const MPI_Count period = length * grid[axis];
    const MPI_Count whole = (all - first + period - length) / period;
    const MPI_Count rest = std::min(first + (whole * period), all);
    outer.add(
        {inner, first * inner->extent, length, whole, checked_product(period, inner->extent)});
    outer.add({inner, rest * inner->extent, all - rest});
  };
  *made = give_type<Count>(of_array(array_of(sizes, axes), order, old, select), MPI_COMBINER_DARRAY,
                           {&old, 1}, size, rank, axes, array_of(sizes, axes), array_of(ways, axes),
                           array_of(lengths, axes), array_of(grid, axes), order);
}

void Type_create_resized(MPI_Datatype old, MPI_Aint lb, MPI_Aint extent, MPI_Datatype* made) {
  *made = give_type<int>(with_bounds(made_of({type_at(old)}), lb, extent), MPI_COMBINER_RESIZED,
                         {&old, 1}, lb, extent);
}

void Type_dup(MPI_Datatype old, MPI_Datatype* made) {
  const Type type = made_of({type_at(old)});
  type->is_committed = type_at(old)->is_committed;
  type_at(old)->labels.copy_attributes(old, type->labels);
  *made = give_type<int>(type, MPI_COMBINER_DUP, {&old, 1});
}

void Type_create_f90_integer(int range, MPI_Datatype* made) {
  const std::array types{MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4, MPI_INTEGER8, MPI_DATATYPE_NULL};
  *made = give_f90(types[(range > 2) + (range > 4) + (range > 9) + (range > 18)],
                   MPI_COMBINER_F90_INTEGER, range);
}

void Type_create_f90_real(int digits, int range, MPI_Datatype* made) {
  *made =
      give_f90(real_for(digits, range, MPI_REAL4, MPI_REAL8), MPI_COMBINER_F90_REAL, digits, range);
}

void Type_create_f90_complex(int digits, int range, MPI_Datatype* made) {
  *made = give_f90(real_for(digits, range, MPI_COMPLEX8, MPI_COMPLEX16), MPI_COMBINER_F90_COMPLEX,
                   digits, range);
}

void Type_commit(MPI_Datatype* type) { type_at(*type)->is_committed = true; }

void Type_free(MPI_Datatype* type) {
  if (Datatype& freed = Table<Datatype>::freeable(*type); freed.references == 1) {
    freed.labels.delete_attributes(*type);
  }
  Table<Datatype>::take_back(type);
}

void Type_size(MPI_Datatype type, auto* size) { store(size, type_at(type)->size); }
void Type_lb(MPI_Datatype type, MPI_Aint* lb) { *lb = type_at(type)->lb; }
void Type_ub(MPI_Datatype type, MPI_Aint* ub) { *ub = type_at(type)->lb + type_at(type)->extent; }
void Type_extent(MPI_Datatype type, MPI_Aint* extent) { *extent = type_at(type)->extent; }

void Type_get_extent(MPI_Datatype type, MPI_Aint* lb, MPI_Aint* extent) {
  Type_lb(type, lb);
  Type_extent(type, extent);
}

void Type_get_true_extent(MPI_Datatype type, MPI_Aint* lb, MPI_Aint* extent) {
  *lb = type_at(type)->true_lb;
  *extent = type_at(type)->true_extent;
}

template <class Count>
void Type_get_envelope(MPI_Datatype handle, Count* integers, Count* addresses, Count* large_counts,
                       Count* types, int* combiner) {
  const Type type = type_at(handle);
  store(integers, std::ssize(type->integers));
  store(addresses, std::ssize(type->addresses));
  store(large_counts, std::ssize(type->large_counts));
  store(types, std::ssize(type->ingredients));
  *combiner = type->combiner;
}

void Type_get_envelope(MPI_Datatype type, int* integers, int* addresses, int* types,
                       int* combiner) {
  int large_counts = 0;
  Type_get_envelope(type, integers, addresses, &large_counts, types, combiner);
  require(large_counts == 0, MPI_ERR_TYPE, "the datatype has large counts; use the _c call");
}

void Type_get_contents(MPI_Datatype handle, MPI_Count integer_room, MPI_Count address_room,
                       MPI_Count large_room, MPI_Count type_room, int* integers,
                       MPI_Aint* addresses, MPI_Count* large_counts, MPI_Datatype* types) {
  const Type type = type_at(handle);
  require(!type->is_predefined, MPI_ERR_TYPE, "a predefined datatype has no contents");
  const auto write = [](const auto& values, auto* out, MPI_Count room, auto convert) {
    require(std::ssize(values) <= room, MPI_ERR_ARG, "an array has room for {} of {}", room,
            values.size());
    std::ranges::transform(values, array_of(out, std::ssize(values)).begin(), convert);
  };
  write(type->integers, integers, integer_room, std::identity());
  write(type->addresses, addresses, address_room, std::identity());
  write(type->large_counts, large_counts, large_room, std::identity());
  write(type->ingredients, types, type_room,
        [](const Type& old) { return Table<Datatype>::give(old); });
}

void Type_get_contents(MPI_Datatype type, int integer_room, int address_room, int type_room,
                       int* integers, MPI_Aint* addresses, MPI_Datatype* types) {
  Type_get_contents(type, integer_room, address_room, 0, type_room, integers, addresses, nullptr,
                    types);
}

void Get_address(const void* place, MPI_Aint* address) {
  *address = reinterpret_cast<MPI_Aint>(place);
}
MPI_Aint Aint_add(MPI_Aint base, MPI_Aint offset) { return base + offset; }
MPI_Aint Aint_diff(MPI_Aint first, MPI_Aint second) { return first - second; }

}  // namespace hocket::mpi

#include "entries/datatypes.inc"
