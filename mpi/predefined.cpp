// The predefined datatypes, and their arithmetic.

#include <cmath>
#include <complex>
#include <cstring>
#include <map>

#include "work.hpp"

namespace hocket::mpi {

namespace {

template <class Value, class Index>
struct [[gnu::packed]] Located {
  Value value;
  Index index;
};

template <class T>
bool apply(const void* left, void* right, std::size_t count, auto op) {
  for (std::size_t offset = 0; offset < count * sizeof(T); offset += sizeof(T)) {
    T a{};
    T b{};
    std::memcpy(&a, static_cast<const std::byte*>(left) + offset, sizeof(T));
    std::memcpy(&b, static_cast<const std::byte*>(right) + offset, sizeof(T));
    b = static_cast<T>(op(a, b));
    std::memcpy(static_cast<std::byte*>(right) + offset, &b, sizeof(T));
  }
  return true;
}

/// As in the library's own kernels, integers wrap and NaN wins.
template <class T>
bool combine(MPI_Op op, const void* left, void* right, std::size_t count) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
  const auto as = [&](MPI_Op name, auto how) {
    return op == name && apply<T>(left, right, count, how);
  };
  bool is_done = as(MPI_SUM, std::plus<Wrapping>()) || as(MPI_PROD, std::multiplies<Wrapping>());
  if constexpr (std::is_arithmetic_v<T>) {
    is_done = is_done || as(MPI_MAX, [](T a, T b) { return a > b || std::isnan(a) ? a : b; }) ||
              as(MPI_MIN, [](T a, T b) { return a < b || std::isnan(a) ? a : b; }) ||
              as(MPI_LAND, std::logical_and()) || as(MPI_LOR, std::logical_or()) ||
              as(MPI_LXOR, std::not_equal_to<bool>());
  }
  if constexpr (std::is_integral_v<T>) {
    is_done = is_done || as(MPI_BAND, std::bit_and()) || as(MPI_BOR, std::bit_or()) ||
              as(MPI_BXOR, std::bit_xor());
  }
  return is_done;
}

template <class T>
bool locate(MPI_Op op, const void* left, void* right, std::size_t count) {
  return (op == MPI_MINLOC || op == MPI_MAXLOC) && apply<T>(left, right, count, [op](T a, T b) {
           const bool is_beyond = op == MPI_MINLOC ? a.value < b.value : a.value > b.value;
           return is_beyond || (a.value == b.value && a.index < b.index) ? a : b;
         });
}

Datatype& define(MPI_Datatype handle, const char* name, MPI_Count size, MPI_Count component) {
  const auto type = std::make_shared<Datatype>();
  type->size = type->extent = type->true_extent = size;
  type->alignment = type->component_bytes = component;
  type->elements = size > 0 ? 1 : 0;
  type->has_bounds = type->is_committed = true;
  type->basic = type.get();
  type->labels.name = name;
  Table<Datatype>::give(type, handle);
  return *type;
}

template <class T>
void define_number(MPI_Datatype handle, const char* name) {
  Datatype& type = define(handle, name, sizeof(T), alignof(T));
  type.combine = combine<T>;
  if constexpr (alignof(T) <= sizeof(double)) {
    type.dtype = argument_of(ConstBuffer(T())).dtype;
  }
  using enum DType;
  constexpr std::array integers{uint8, int16, int32, int64, uint8};
  constexpr std::array reals{uint8, uint8, float32, float64, uint8};
  type.sent_as = (std::is_integral_v<T> ? integers : reals)[std::countr_zero(alignof(T))];
}

template <class Value, class Index>
void define_pair(MPI_Datatype handle, const char* name, MPI_Datatype value, MPI_Datatype index) {
  Datatype& type = define(handle, name, 0, 1);
  type.add({Table<Datatype>::hold(value)});
  type.add({Table<Datatype>::hold(index), std::max(sizeof(Value), alignof(Index))});
  type.extent = sizeof(std::pair<Value, Index>);
  type.basic = &type;
  type.combine = locate<Located<Value, Index>>;
}

[[maybe_unused]] const bool has_types = [] {
  using std::complex, std::int16_t, std::int32_t, std::int64_t, std::int8_t;
  using std::uint16_t, std::uint32_t, std::uint64_t, std::uint8_t;
  // clang-format off
#define AS(T, name) define_number<T>(MPI_##name, "MPI_" #name)
  AS(int8_t, CHAR); AS(int8_t, SIGNED_CHAR); AS(int8_t, INT8_T); AS(int8_t, CHARACTER);
  AS(int8_t, INTEGER1); AS(uint8_t, UNSIGNED_CHAR); AS(uint8_t, UINT8_T); AS(uint8_t, BYTE);
  AS(uint8_t, PACKED); AS(uint8_t, C_BOOL); AS(uint8_t, CXX_BOOL);
  AS(int16_t, SHORT); AS(int16_t, INT16_T); AS(int16_t, INTEGER2);
  AS(uint16_t, UNSIGNED_SHORT); AS(uint16_t, UINT16_T);
  AS(int32_t, INT); AS(int32_t, INT32_T); AS(int32_t, INTEGER); AS(int32_t, INTEGER4);
  AS(int32_t, LOGICAL); AS(int32_t, WCHAR); AS(uint32_t, UNSIGNED); AS(uint32_t, UINT32_T);
  AS(int64_t, LONG); AS(int64_t, LONG_LONG_INT); AS(int64_t, INT64_T); AS(int64_t, INTEGER8);
  AS(int64_t, AINT); AS(int64_t, OFFSET); AS(int64_t, COUNT);
  AS(uint64_t, UNSIGNED_LONG); AS(uint64_t, UNSIGNED_LONG_LONG); AS(uint64_t, UINT64_T);
  AS(float, FLOAT); AS(float, REAL); AS(float, REAL4); AS(long double, LONG_DOUBLE);
  AS(double, DOUBLE); AS(double, DOUBLE_PRECISION); AS(double, REAL8);
  AS(complex<float>, C_FLOAT_COMPLEX); AS(complex<float>, CXX_FLOAT_COMPLEX);
  AS(complex<float>, COMPLEX); AS(complex<float>, COMPLEX8);
  AS(complex<double>, C_DOUBLE_COMPLEX); AS(complex<double>, CXX_DOUBLE_COMPLEX);
  AS(complex<double>, DOUBLE_COMPLEX); AS(complex<double>, COMPLEX16);
  AS(complex<long double>, C_LONG_DOUBLE_COMPLEX); AS(complex<long double>, CXX_LONG_DOUBLE_COMPLEX);
#undef AS
  // clang-format on
  Table<Datatype>::at(MPI_C_BOOL).dtype = Table<Datatype>::at(MPI_CXX_BOOL).dtype = DType::boolean;
  define(MPIX_C_FLOAT16, "MPIX_C_FLOAT16", 2, 2).dtype = DType::float16;
  define(MPI_REAL16, "MPI_REAL16", 16, 16);
  define(MPI_COMPLEX32, "MPI_COMPLEX32", 32, 16);
  define(MPI_LB, "MPI_LB", 0, 1);
  define(MPI_UB, "MPI_UB", 0, 1);
  define_pair<short, int>(MPI_SHORT_INT, "MPI_SHORT_INT", MPI_SHORT, MPI_INT);
  define_pair<int, int>(MPI_2INT, "MPI_2INT", MPI_INT, MPI_INT);
  define_pair<long, int>(MPI_LONG_INT, "MPI_LONG_INT", MPI_LONG, MPI_INT);
  define_pair<float, int>(MPI_FLOAT_INT, "MPI_FLOAT_INT", MPI_FLOAT, MPI_INT);
  define_pair<double, int>(MPI_DOUBLE_INT, "MPI_DOUBLE_INT", MPI_DOUBLE, MPI_INT);
  define_pair<long double, int>(MPI_LONG_DOUBLE_INT, "MPI_LONG_DOUBLE_INT", MPI_LONG_DOUBLE,
                                MPI_INT);
  define_pair<int, int>(MPI_2INTEGER, "MPI_2INTEGER", MPI_INTEGER, MPI_INTEGER);
  define_pair<float, float>(MPI_2REAL, "MPI_2REAL", MPI_REAL, MPI_REAL);
  define_pair<double, double>(MPI_2DOUBLE_PRECISION, "MPI_2DOUBLE_PRECISION", MPI_REAL8, MPI_REAL8);
  return true;
}();

}  // namespace

void Type_match_size(int type_class, int size, MPI_Datatype* found) {
  const std::map<int, std::vector<MPI_Datatype>> classes{
      {MPI_TYPECLASS_INTEGER, {MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4, MPI_INTEGER8}},
      {MPI_TYPECLASS_REAL, {MPI_REAL4, MPI_REAL8, MPI_REAL16}},
      {MPI_TYPECLASS_COMPLEX, {MPI_COMPLEX8, MPI_COMPLEX16, MPI_COMPLEX32}}};
  require(classes.contains(type_class), MPI_ERR_ARG, "{} is no class of types", type_class);
  const auto& types = classes.at(type_class);
  const auto match =
      std::ranges::find(types, size, [](int each) { return Table<Datatype>::at(each).size; });
  require(match != types.end(), MPI_ERR_ARG, "no type of that class has {} bytes", size);
  *found = *match;
}

}  // namespace hocket::mpi

#include "entries/predefined.inc"
