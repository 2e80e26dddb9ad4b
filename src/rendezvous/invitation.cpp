#include "rendezvous/invitation.hpp"

#include <algorithm>
#include <unordered_map>

#include "base/text.hpp"
#include "base/wire.hpp"

namespace hocket::detail {

namespace {

constexpr std::size_t longest_text = 8192;
constexpr std::size_t checksum_size = 4;

/// Without it, a slip in the salt would pass for a wrong secret.
std::string with_checksum(const std::string& bytes) {
  return bytes + encode(derive_key(bytes)).substr(0, checksum_size);
}

}  // namespace

Invitation Invitation::naming(std::span<const Peer* const> peers, GroupId lineage,
                              const JobKeys& keys) {
  std::unordered_map<std::uint64_t, int> seen_on_host;
  std::vector<std::pair<int, const Peer*>> in_turn;
  for (const Peer* peer : peers) {
    in_turn.emplace_back(seen_on_host[peer->host]++, peer);
  }
  std::ranges::stable_sort(in_turn, {}, [](const auto& each) { return each.first; });
  // Neighbouring hosts tend to be lost together, so of too many hosts it skips some.
  const std::size_t span = std::max(seen_on_host.size(), std::min(in_turn.size(), most_members));
  const std::size_t count = std::min(span, most_members);
  Invitation invitation{lineage, keys.salt, !keys.secret.empty()};
  for (std::size_t index = 0; index < count; ++index) {
    const Peer& peer = *in_turn[index * span / count].second;
    invitation.members.push_back(
        {peer.id, peer.host, {meeting::Ip::of(peer.tcp_address)}, peer.tcp_address.port()});
  }
  return invitation;
}

std::string Invitation::to_text() const {
  return std::string(scheme) + to_hex(with_checksum(encode(*this)));
}

std::optional<Invitation> Invitation::from_text(std::string_view text) {
  if (text.size() > longest_text || !normalized(text).starts_with(scheme)) {
    return std::nullopt;
  }
  const std::string bytes = from_hex(trimmed(text).substr(scheme.size())).value_or("");
  const std::string body = bytes.substr(0, bytes.size() - std::min(bytes.size(), checksum_size));
  const auto invitation = with_checksum(body) == bytes ? decode<Invitation>(body) : std::nullopt;
  return invitation && !invitation->members.empty() ? invitation : std::nullopt;
}

}  // namespace hocket::detail
