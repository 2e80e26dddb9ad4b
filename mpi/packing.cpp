// What walks a datatype: packing, and counting elements.

#include <algorithm>
#include <cstring>

#include "work.hpp"

namespace hocket::mpi {

namespace {

/// Calls `visit(type, address, count)` on each stretch in order, until it returns false. A stretch
/// has no gaps, and with `to_leaves` is of one predefined type.
template <bool to_leaves>
bool walk(const Datatype& type, MPI_Aint address, MPI_Count count, const auto& visit) {
  const bool is_whole = to_leaves ? type.runs.empty() : type.is_dense;
  if (type.size == 0 || (is_whole && (count == 1 || type.extent == type.size))) {
    return type.size == 0 || count == 0 || visit(type, address + type.true_lb, count);
  }
  bool goes_on = true;
  for (; goes_on && count > 0; --count, address += type.extent) {
    for (const Datatype::Run& run : type.runs) {
      for (MPI_Count block = 0; goes_on && block < run.blocks; ++block) {
        goes_on = walk<to_leaves>(*run.type, address + run.offset + (block * run.stride),
                                  run.length, visit);
      }
    }
  }
  return goes_on;
}

template <class Byte>
void copy_between(const Region& region, std::span<Byte> packed) {
  const auto copy = [&](const Datatype& type, MPI_Aint address, MPI_Count count) {
    const std::size_t bytes = std::min<std::size_t>(count * type.size, packed.size());
    if constexpr (std::is_const_v<Byte>) {
      std::copy_n(packed.data(), bytes, reinterpret_cast<std::byte*>(address));
    } else {
      std::copy_n(reinterpret_cast<const std::byte*>(address), bytes, packed.data());
    }
    packed = packed.subspan(bytes);
    return !packed.empty();
  };
  walk<false>(*region.type, region.address, region.count, copy);
}

/// The next `bytes` of a buffer for packing, past which `position` then moves.
std::span<std::byte> advance(const void* buffer, MPI_Count size, auto* position, MPI_Count bytes) {
  require(*position >= 0 && bytes <= size - *position, MPI_ERR_TRUNCATE,
          "{} bytes at position {} do not fit in a buffer of {}", bytes, *position, size);
  const std::span all = array_of(static_cast<std::byte*>(const_cast<void*>(buffer)), size);
  const MPI_Count start = *position;
  store(position, start + bytes);
  return all.subspan(start, bytes);
}

#ifdef __SIZEOF_FLOAT128__
using Quad = __float128;
#else
using Quad = long double;
#endif

/// One number in memory, and its form in "external32", which is big-endian and may be narrower.
struct Number {
  void write(std::span<std::byte> out) const {
    require(std::ranges::count(native.subspan(width), extension()) == std::ssize(native) - width,
            MPI_ERR_CONVERSION, "a value does not fit in the {} bytes of external32", width);
    std::ranges::copy(native.first(width), out.begin());
    recode<long double, Quad>(out);
    std::ranges::reverse(out);
  }
  void read(std::span<const std::byte> in) const {
    std::ranges::reverse_copy(in, native.begin());
    std::ranges::fill(native.subspan(width), extension());
    recode<Quad, long double>(native);
  }
  [[nodiscard]] std::byte extension() const {
    return std::byte(type.handle == MPI_LONG && native[width - 1] >= std::byte{128} ? 255 : 0);
  }
  template <class From, class To>
  void recode(std::span<std::byte> bytes) const {
    if (From from{}; width == sizeof from && type.combine != nullptr) {
      std::memcpy(&from, bytes.data(), sizeof from);
      const auto to = static_cast<To>(from);
      std::memcpy(bytes.data(), &to, sizeof to);
    }
  }

  const Datatype& type;
  std::span<std::byte> native;
  MPI_Count width;
};
static_assert(std::endian::native == std::endian::little);

void walk_external(const char* format, const Region& region, auto visit) {
  require(std::strcmp(format, "external32") == 0, MPI_ERR_UNSUPPORTED_DATAREP,
          "the format is \"{}\", expected \"external32\"", format);
  const auto each = [&](const Datatype& type, MPI_Aint address, MPI_Count count) {
    const MPI_Count bytes = type.component_bytes;
    const bool is_halved =
        type.handle == MPI_LONG || type.handle == MPI_UNSIGNED_LONG || type.handle == MPI_WCHAR;
    for (MPI_Count offset = 0; offset < count * type.size; offset += bytes) {
      visit(Number{type, array_of(reinterpret_cast<std::byte*>(address + offset), bytes),
                   is_halved ? bytes / 2 : bytes});
    }
    return true;
  };
  walk<true>(*region.type, region.address, region.count, each);
}

/// How many elements lie in the first `amount` bytes of such items, or the reverse.
MPI_Count convert(const Datatype& type, MPI_Count amount, bool is_in_bytes) {
  const auto from = is_in_bytes ? &Datatype::size : &Datatype::elements;
  const auto to = is_in_bytes ? &Datatype::elements : &Datatype::size;
  if (type.size == 0) {
    return 0;
  }
  MPI_Count total = checked_product(amount / type.*from, type.*to);
  MPI_Count left = amount % type.*from;
  walk<true>(type, 0, 1, [&](const Datatype& leaf, MPI_Aint /*address*/, MPI_Count count) {
    const MPI_Count taken = std::min(count, left / leaf.*from);
    total += taken * leaf.*to;
    left -= taken * leaf.*from;
    return taken == count;
  });
  return left == 0 ? total : MPI_UNDEFINED;
}

MPI_Status& real(const MPI_Status* status) {
  require(status != MPI_STATUS_IGNORE, MPI_ERR_ARG, "`status` is MPI_STATUS_IGNORE");
  return *const_cast<MPI_Status*>(status);
}

}  // namespace

void Region::pack(std::span<std::byte> packed) const { copy_between(*this, packed); }
void Region::unpack(std::span<const std::byte> packed) const { copy_between(*this, packed); }

void Pack(const void* in, MPI_Count count, MPI_Datatype type, void* out, MPI_Count size,
          auto* position, MPI_Comm /*comm*/) {
  const Region region(in, count, type);
  region.pack(advance(out, size, position, region.bytes));
}

void Unpack(const void* in, MPI_Count size, auto* position, void* out, MPI_Count count,
            MPI_Datatype type, MPI_Comm /*comm*/) {
  const Region region(out, count, type);
  region.unpack(advance(in, size, position, region.bytes));
}

void Pack_size(MPI_Count count, MPI_Datatype type, MPI_Comm /*comm*/, auto* size) {
  require_count(count);
  store(size, checked_product(count, Table<Datatype>::at(type).size));
}

void Pack_external(const char* format, const void* in, MPI_Count count, MPI_Datatype type,
                   void* out, MPI_Count size, MPI_Count* position) {
  walk_external(format, {in, count, type},
                [&](Number n) { n.write(advance(out, size, position, n.width)); });
}

void Unpack_external(const char* format, const void* in, MPI_Count size, MPI_Count* position,
                     void* out, MPI_Count count, MPI_Datatype type) {
  walk_external(format, {out, count, type},
                [&](Number n) { n.read(advance(in, size, position, n.width)); });
}

void Pack_external_size(const char* format, MPI_Count count, MPI_Datatype type, MPI_Count* size) {
  require_count(count);
  MPI_Count bytes = 0;
  walk_external(format, {size, 1, Table<Datatype>::at(type)}, [&](Number n) { bytes += n.width; });
  *size = checked_product(count, bytes);
}

void Get_count(const MPI_Status* status, MPI_Datatype type, auto* count) {
  const MPI_Count bytes = bytes_in(real(status));
  const MPI_Count size = Table<Datatype>::at(type).size;
  store(count, size > 0 && bytes % size == 0 ? bytes / size : (bytes == 0 ? 0 : MPI_UNDEFINED));
}

void Get_elements(const MPI_Status* status, MPI_Datatype type, auto* count) {
  store(count, convert(Table<Datatype>::at(type), bytes_in(real(status)), true));
}

void Status_set_elements(MPI_Status* status, MPI_Datatype type, MPI_Count count) {
  require_count(count);
  set_bytes(real(status), convert(Table<Datatype>::at(type), count, false),
            is_cancelled(real(status)));
}

void Status_set_cancelled(MPI_Status* status, int flag) {
  set_bytes(real(status), bytes_in(real(status)), flag != 0);
}

void Test_cancelled(const MPI_Status* status, int* flag) { *flag = is_cancelled(real(status)); }
void Status_c2f(const MPI_Status* in, MPI_Fint* out) { std::memcpy(out, &real(in), sizeof *in); }
void Status_f2c(const MPI_Fint* in, MPI_Status* out) { std::memcpy(&real(out), in, sizeof *out); }

}  // namespace hocket::mpi

MPI_Fint* MPI_F_STATUS_IGNORE = nullptr;
MPI_Fint* MPI_F_STATUSES_IGNORE = nullptr;

#include "entries/packing.inc"
