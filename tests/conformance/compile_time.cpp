// Mistakes that must not compile, each beside the form that must.

#include <array>
#include <functional>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "hocket/hocket.hpp"

namespace hocket::test {
namespace {

template <class In>
constexpr bool can_send = requires(Communicator& world) { world.send(std::declval<In>(), 0); };

template <class In>
constexpr std::array async_calls_reading{
    requires(Communicator & world){world.send_async(std::declval<In>(), 0);
}  // namespace
, requires(Communicator& world) { world.gather_async(std::declval<In>(), {}, 0); },
    requires(Communicator& world) { world.scatter_async(std::declval<In>(), {}, 0); },
    requires(Communicator& world) { world.all_gather_async(std::declval<In>(), {}); },
    requires(Communicator& world) { world.reduce_scatter_async(std::declval<In>(), {}); },
    requires(Communicator& world) { world.all_to_all_async(std::declval<In>(), {}); },
    requires { Send{std::declval<In>(), 0}; }
};  // namespace hocket::test

template <class Out>
constexpr std::array calls_writing{
    requires(Communicator & world){world.all_reduce(std::declval<Out>());
}
, requires(Communicator& world) { world.all_reduce_async(std::declval<Out>()); },
    requires(Communicator& world) { world.reduce_async(std::declval<Out>(), 0); },
    requires(Communicator& world) { world.broadcast_async(std::declval<Out>(), 0); },
    requires(Communicator& world) { world.all_gather_async({}, std::declval<Out>()); },
    requires(Communicator& world) { world.recv_async(std::declval<Out>(), 0); },
    requires { Recv{std::declval<Out>(), 0}; }
}
;

constexpr std::array all_compile{true, true, true, true, true, true, true};
constexpr std::array<bool, all_compile.size()> none_compiles{};

using Floats = std::vector<float>;

static_assert(can_send<Floats> && can_send<const Floats&> && can_send<int>);
static_assert(!can_send<float*> && !can_send<std::vector<bool>&> &&
              !can_send<std::vector<Tensor>&>);

static_assert(async_calls_reading<const Floats&> == all_compile);
static_assert(async_calls_reading<std::span<const float>> == all_compile);
static_assert(async_calls_reading<Tensor> == all_compile);
static_assert(async_calls_reading<int&> == all_compile);
static_assert(async_calls_reading<Floats> == none_compiles);
static_assert(async_calls_reading<const Floats> == none_compiles);
static_assert(async_calls_reading<std::array<int, 2>> == none_compiles);
static_assert(async_calls_reading<int> == none_compiles);

static_assert(calls_writing<Floats&> == all_compile);
static_assert(calls_writing<std::span<float>> == all_compile);
static_assert(calls_writing<Tensor> == all_compile);
static_assert(calls_writing<Floats> == none_compiles);
static_assert(calls_writing<const Floats&> == none_compiles);
static_assert(calls_writing<std::span<const float>> == none_compiles);
static_assert(calls_writing<int> == none_compiles);

template <class Data>
constexpr bool can_sum = requires(Communicator& world, Data& data) { world.all_reduce(data); };
template <class Out>
constexpr bool can_take_parts =
    requires(Communicator& world) { world.all_gather(0, std::declval<Out>()); };

struct Plain {
  int number;
};
struct Owning {
  Floats floats;
};
enum class Choice { only };

static_assert(can_send<Plain> && can_send<std::vector<Plain>> && can_send<Choice>);
static_assert(!can_send<Owning> && !can_send<std::vector<Owning>> && !can_send<std::vector<int*>> &&
              !can_send<std::vector<std::span<int>>>);
static_assert(!can_send<std::reference_wrapper<Floats>> && !can_send<Floats::iterator> &&
              !can_send<std::vector<ConstBuffer>> && can_send<std::vector<std::array<int, 2>>>);

template <class In>
constexpr bool can_reduce_scatter =
    requires(Communicator& world, In& in, Buffer out) { world.reduce_scatter(in, out); };
static_assert(can_reduce_scatter<Floats> && can_reduce_scatter<std::vector<Floats>>);
static_assert(!can_reduce_scatter<std::vector<Plain>> &&
              !can_reduce_scatter<std::vector<std::vector<Choice>>>);
static_assert(can_sum<Floats> && !can_sum<Plain> && !can_sum<std::vector<Choice>>);
static_assert(can_take_parts<std::vector<Floats>&> &&
              can_take_parts<std::vector<std::span<float>>>);
static_assert(!can_take_parts<std::vector<Floats>> && !can_take_parts<const std::vector<Floats>&> &&
              !can_take_parts<std::vector<std::span<const float>>&>);

template <class Data, class Root>
constexpr bool can_reduce_to = requires(Communicator& world, Data& data, Root& root) {
  world.reduce(data, root);
  world.reduce_async(data, root, ReduceOp::max);
};
static_assert(can_reduce_to<int, const int> && can_reduce_to<float, int> &&
              can_reduce_to<double, std::size_t> && can_reduce_to<long, const long>);
static_assert(!can_reduce_to<double, double> && !can_reduce_to<Floats, float> &&
              !can_reduce_to<int, int> && !can_reduce_to<bool, bool>);

static_assert(!std::is_copy_constructible_v<Communicator> &&
              !std::is_copy_constructible_v<Request>);
static_assert(std::is_nothrow_move_constructible_v<Communicator>);
static_assert(std::is_nothrow_copy_constructible_v<Error>);

}  // namespace
}  // namespace hocket::test
