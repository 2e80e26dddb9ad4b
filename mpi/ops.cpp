// Predefined ops, and the program's own.

#include "ops.hpp"

#include <climits>

#include "work.hpp"

namespace hocket::mpi {

namespace {

[[maybe_unused]] const bool has_ops = [] {
  const auto define = [](MPI_Op handle, const char* name, ReduceOp native = {},
                         std::optional<DType> last = {}) {
    const auto op = std::make_shared<Op>(name, handle != MPI_REPLACE && handle != MPI_NO_OP);
    op->native = native;
    op->last_native = last;
    Table<Op>::give(op, handle);
  };
  define(MPI_SUM, "MPI_SUM", ReduceOp::sum, DType::complex128);
  define(MPI_PROD, "MPI_PROD", ReduceOp::product, DType::complex128);
  define(MPI_MIN, "MPI_MIN", ReduceOp::min, DType::float64);
  define(MPI_MAX, "MPI_MAX", ReduceOp::max, DType::float64);
  define(MPI_BAND, "MPI_BAND", ReduceOp::bit_and, DType::uint64);
  define(MPI_BOR, "MPI_BOR", ReduceOp::bit_or, DType::uint64);
  define(MPI_BXOR, "MPI_BXOR", ReduceOp::bit_xor, DType::uint64);
  define(MPI_LAND, "MPI_LAND");
  define(MPI_LOR, "MPI_LOR");
  define(MPI_LXOR, "MPI_LXOR");
  define(MPI_MINLOC, "MPI_MINLOC");
  define(MPI_MAXLOC, "MPI_MAXLOC");
  define(MPI_REPLACE, "MPI_REPLACE");
  define(MPI_NO_OP, "MPI_NO_OP");
  return true;
}();

/// The program's function expects items as its datatype lays them out.
void apply_own(const Op& op, Datatype& type, const void* left, void* right, MPI_Count count) {
  const auto origin_of = [&](const void* first) {
    return reinterpret_cast<void*>(reinterpret_cast<MPI_Aint>(first) - type.true_lb);
  };
  if (type.is_dense && type.extent == type.size) {
    return op.own(origin_of(left), origin_of(right), count, type.handle);
  }
  // The function may assign whole structs, so there is room for the padding around an item too.
  const MPI_Count reach = checked_product(count - 1, type.extent);
  const MPI_Count margin = (std::abs(type.extent) + 63) / 64 * 64;
  const MPI_Count lead = margin - std::min(reach, {}) + (type.true_lb & 63);
  const MPI_Count room = (lead + std::max(reach, {}) + type.true_extent + margin + 63) / 64 * 64;
  std::vector<std::byte> both(2 * room);
  void* first = origin_of(&both[lead]);
  void* second = origin_of(&both[room + lead]);
  const std::size_t bytes = count * type.size;
  Region(first, count, type).unpack({static_cast<const std::byte*>(left), bytes});
  Region(second, count, type).unpack({static_cast<const std::byte*>(right), bytes});
  op.own(first, second, count, type.handle);
  Region(second, count, type).pack({static_cast<std::byte*>(right), bytes});
}

}  // namespace

ReduceFunction Op::function_for(Datatype& type) {
  if (own) {
    return {static_cast<std::size_t>(type.size),
            [op = shared_from_this(), held = type.shared_from_this()](const void* left, void* right,
                                                                      std::size_t count) {
              apply_own(*op, *held, left, right, static_cast<MPI_Count>(count));
            },
            name};
  }
  const Datatype* basic = type.basic;
  require(basic != nullptr && basic->combine != nullptr && basic->combine(handle, {}, {}, 0),
          MPI_ERR_OP, "{} cannot reduce {}", name,
          basic != nullptr ? basic->labels.name.c_str() : "a datatype of mixed parts");
  return {static_cast<std::size_t>(basic->size), std::bind_front(basic->combine, handle),
          fmt::format("{} on {}", name, to_string(basic->sent_as))};
}

template <class Count>
void Op_create(void (*function)(void*, void*, Count*, MPI_Datatype*), int commutes, MPI_Op* made) {
  require(function != nullptr, MPI_ERR_ARG, "the function is a null pointer");
  const auto op = std::make_shared<Op>("the program's op", commutes != 0);
  op->own = [function](void* left, void* right, MPI_Count count, MPI_Datatype type) {
    const MPI_Count extent = Table<Datatype>::at(type).extent;
    for (MPI_Count done = 0; done < count; done += INT_MAX) {
      const Reentry reentry;
      auto length = static_cast<Count>(std::min<MPI_Count>(count - done, INT_MAX));
      function(reinterpret_cast<void*>(reinterpret_cast<MPI_Aint>(left) + (done * extent)),
               reinterpret_cast<void*>(reinterpret_cast<MPI_Aint>(right) + (done * extent)),
               &length, &type);
    }
  };
  *made = Table<Op>::give(op);
}

void Op_free(MPI_Op* op) { Table<Op>::take_back(op); }
void Op_commutative(MPI_Op op, int* commutes) { *commutes = Table<Op>::at(op).is_commutative; }

}  // namespace hocket::mpi

#include "entries/ops.inc"
