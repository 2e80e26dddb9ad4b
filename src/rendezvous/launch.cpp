#include "rendezvous/launch.hpp"

#include "rendezvous/venues.hpp"

namespace hocket::detail::meeting {

Launch plan_launch(const Options& options, Participant& self) {
  const auto text = [](std::optional<int> value) { return value ? std::to_string(*value) : ""; };
  const Given rank = option_or_variable("rank", text(options.rank), "RANK");
  const Given size = option_or_variable("world_size", text(options.world_size), "WORLD_SIZE");
  const InitMethod method = parse_init_method(
      option_or_variable("init_method", options.init_method, "HOCKET_INIT_METHOD"));
  self.size = rank || size ? size.integer(1, most_ranks) : 1;
  if (self.size == 1) {
    return {"no launcher"};
  }
  self.rank = rank.integer(0, self.size - 1);
  Endpoint at = method.endpoint;
  if (method.kind != InitMethod::Kind::tcp) {
    at = {parse_host(variable("MASTER_ADDR")),
          static_cast<std::uint16_t>(variable("MASTER_PORT").integer(1, UINT16_MAX))};
  }
  return {"RANK and WORLD_SIZE", "at " + at.to_string(),
          [&self, at] { return address_venue(self, at.host, {at.port}, false); }};
}

}  // namespace hocket::detail::meeting
