#include "native/size_probe.hpp"

namespace hocket::detail {

SizeProbe::SizeProbe(const Call& call, const Members& members, LinkTable& links)
    : call_(call), links_(links.links(Traffic::collective)) {
  if (call.signature.verb == Verb::gather) {
    counts_.assign(members.size(), call.input.count(0));
    awaited_ = members.others();
  } else if (members.rank() == call.signature.root) {
    counts_ = {call.input.count(members.rank())};
  } else {
    counts_ = {0};
    awaited_ = {call.signature.root};
  }
  for (const int peer : awaited_) {
    links.connect(peer, Traffic::collective);
  }
}

bool SizeProbe::hear(int peer) {
  const Envelope* found = links_[peer] != nullptr ? links_[peer]->peek() : nullptr;
  if (found == nullptr) {
    return false;
  }
  Envelope expected{call_.signature, static_cast<std::uint32_t>(call_.sequence),
                    static_cast<std::uint32_t>(call_.digest), found->length};
  expected.signature.count = found->signature.count;
  if (!expected.admits(*found)) {
    misfit_ = {peer, expected, *found};
    return false;
  }
  counts_[call_.signature.verb == Verb::gather ? peer : 0] = found->signature.count;
  return true;
}

bool SizeProbe::advance() {
  std::erase_if(awaited_, [&](int peer) { return hear(peer); });
  return awaited_.empty();
}

}  // namespace hocket::detail
