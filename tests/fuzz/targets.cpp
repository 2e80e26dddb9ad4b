// libFuzzer targets for everything that parses what comes from outside the process. They share one
// program, to keep the build short; HOCKET_FUZZ_TARGET chooses. `scripts/fuzz` runs them all.

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <string_view>

#include "base/wire.hpp"
#include "mesh/joining/notices.hpp"
#include "mesh/joining/seating.hpp"
#include "mesh/messages.hpp"
#include "mesh/status_desk.hpp"
#include "native/tcp/tcp_link.hpp"
#include "net/handshake.hpp"
#include "rendezvous/interface_list.hpp"
#include "rendezvous/invitation.hpp"
#include "rendezvous/launchers/init_method.hpp"
#include "rendezvous/methods/board.hpp"
#include "rendezvous/methods/multicast.hpp"

namespace hocket::detail {
namespace {

void insist(bool holds) {
  if (!holds) {
    std::abort();
  }
}

/// What decodes must survive another trip, and be no larger than the bytes that it came from.
template <class Wire>
std::optional<Wire> decode_and_check(std::string_view input) {
  std::optional<Wire> message = decode<Wire>(input);
  if (message) {
    const std::string bytes = encode(*message);
    insist(bytes.size() <= input.size() && encode(decode<Wire>(bytes).value()) == bytes);
  }
  return message;
}

void fuzz_decoder(std::string_view input) {
  decode_and_check<std::vector<std::optional<std::vector<std::string>>>>(input);
  decode_and_check<Application>(input);
  decode_and_check<Answer>(input);
}

void fuzz_handshake(std::string_view input) {
  for (const auto role : {Handshake::Role::dialler, Handshake::Role::listener}) {
    Handshake handshake(role, {});
    std::size_t taken = 0;
    while (taken < input.size() && handshake.wanted() > 0) {
      const std::size_t piece = 1 + (static_cast<unsigned char>(input[taken]) % handshake.wanted());
      handshake.feed(input.substr(taken, piece));
      taken += piece;
    }
    // Neither can be reached without the key.
    insist(handshake.state() != Handshake::State::accepted &&
           handshake.state() != Handshake::State::wrong_version);
    insist(taken <= 64 && handshake.take_output().size() <= 64);
  }
}

/// Three bytes are a guest. Whoever comes, a meeting that fills up has each rank exactly once.
void fuzz_seating(std::string_view input) {
  constexpr int size = 5;
  meeting::Seating seating({.claim = SeatClaim{.size = size}});
  for (ProcessId id = 1; input.size() >= 3; ++id, input.remove_prefix(3)) {
    const auto byte = [&](int index) { return static_cast<unsigned char>(input[index]); };
    SeatClaim claim{.size = size + (byte(1) == 0xff ? 1 : 0)};
    if (byte(0) < 0x80) {
      claim.rank = byte(0) % 8 - 1;
    }
    seating.add({.peer = {.id = id, .host = byte(2) % 3U}, .claim = claim});
    insist(!seating.describe_awaited().empty());
  }
  if (seating.is_full()) {
    seating.assign_ranks();
    const std::vector<Peer> peers = seating.peers();
    for (int rank = 0; rank < size; ++rank) {
      insist(peers.at(rank).world_rank == rank && seating[peers[rank].id].claim->rank == rank);
    }
  }
}

/// The input is given a checksum too, which the fuzzer could never find.
void fuzz_joining(std::string_view input) {
  decode_and_check<Notice>(input);
  decode_and_check<Introduction>(input);
  decode_and_check<StatusReport>(input);
  decode_and_check<meeting::MulticastCall>(input);
  if (const auto invitation = decode_and_check<Invitation>(input);
      invitation && !invitation->members.empty()) {
    insist(encode(Invitation::from_text(invitation->to_text())) == encode(invitation));
  }
  Invitation::from_text("hocket://" + std::string(input));
}

/// The first byte picks the parser, as refusals are slow under the sanitizers.
void fuzz_settings(std::string_view input) {
  const meeting::Given given{"INPUT", std::string(input.substr(input.empty() ? 0 : 1))};
  unsetenv("HOCKET_TIMEOUT");
  unsetenv("HOCKET_ENCRYPT");
  switch (input.empty() ? 0 : input[0] & 7) {
    case 0:
      return insist(!meeting::parse_host(given).empty());
    case 1:
      return insist(!meeting::first_host_of(given).empty());
    case 2:
      return insist(meeting::parse_port_range(given).at(0) != 0);
    case 3:
      return insist(meeting::pmi_field(given.text, "value").value_or("").find(' ') ==
                    std::string_view::npos);
    case 4: {
      setenv("HOCKET_TIMEOUT", given.text.c_str(), 1);
      const Duration timeout = resolve_settings({}).timeout;
      return insist(timeout > Duration::zero() && timeout <= longest_wait);
    }
    case 5:
      return insist(meeting::parse_interface_list(given, {{"lo", 1, {}}}).size() <=
                    meeting::most_interfaces);
    case 6:
      setenv("HOCKET_ENCRYPT", given.text.c_str(), 1);
      return insist(resolve_settings({}).encryption == Encryption::between_hosts ||
                    !given.text.empty());
    default:
      const meeting::InitMethod method = meeting::parse_init_method(given);
      insist(method.job.find('/') == std::string::npos);
      insist(method.endpoint.host.empty() == (method.endpoint.port == 0));
  }
}

void fuzz_letters(std::string_view input) {
  if (const std::optional<Letter> letter = decode_letter(input)) {
    const std::string frame = encode_letter(letter->group, letter->message);
    const Letter again = decode_letter(frame).value();
    insist(encode_letter(again.group, again.message) == frame);
  }
}

/// Every flow of a link brings the same bytes. Only as much may be written as the envelope says.
void fuzz_stripes(std::string_view input) {
  TcpLink link({}, nullptr);
  for (std::uint8_t flow = 0; flow < Stream::most_flows - 1; ++flow) {
    std::array<int, 2> ends{};
    insist(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0);
    insist(write(ends[0], input.data(), input.size()) == std::ssize(input) && close(ends[0]) == 0);
    link.add_flow(flow, Conduit(Descriptor::open([&] { return ends[1]; })));
  }
  for (const Envelope* envelope = nullptr; (envelope = link.peek()) != nullptr;) {
    std::vector<std::byte> payload(std::min(envelope->length, 4096U));
    const bool was_viewed =
        envelope->length == payload.size() && envelope->digest % 2 == 0 && link.view() != nullptr;
    insist(!was_viewed || link.has_whole_message());
    if (envelope->length != payload.size() ||
        !(was_viewed && envelope->sequence % 2 == 0 ? link.release()
                                                    : link.take(payload.data(), Stores::cached))) {
      return;
    }
  }
}

auto chosen_target() {
  const std::map<std::string_view, void (*)(std::string_view)> targets{
      {"decoder", fuzz_decoder}, {"joining", fuzz_joining}, {"handshake", fuzz_handshake},
      {"letters", fuzz_letters}, {"seating", fuzz_seating}, {"settings", fuzz_settings},
      {"stripes", fuzz_stripes}};
  const char* name = std::getenv("HOCKET_FUZZ_TARGET");
  return targets.at(name == nullptr ? "decoder" : name);
}

}  // namespace
}  // namespace hocket::detail

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const auto target = hocket::detail::chosen_target();
  try {
    target({reinterpret_cast<const char*>(data), size});
  } catch (const hocket::Error& error) {  // Refusing is fine; any other way of failing is not.
    using enum hocket::ErrorCode;
    hocket::detail::insist(error.code() == invalid_argument || error.code() == rendezvous);
  }
  return 0;
}
