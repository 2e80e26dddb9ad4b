#include "gpu/staged_collective.hpp"

#include <algorithm>
#include <numeric>

namespace hocket::detail {

namespace {

Block part_of(const Parts& parts, int part, std::size_t element_bytes) {
  return {parts.data(part, element_bytes), parts.count(part)};
}

}  // namespace

PartCounts count_parts(const Signature& signature, int rank, int size) {
  const int if_root = rank == signature.root ? 1 : 0;
  switch (signature.verb) {
    case Verb::reduce:
      return {1, if_root};
    case Verb::broadcast:
      return {if_root, 1 - if_root};
    case Verb::gather:
      return {1, if_root * size};
    case Verb::scatter:
      return {if_root * size, 1};
    case Verb::all_gather:
      return {1, size};
    case Verb::reduce_scatter:
      return {size, 1};
    case Verb::all_to_all:
      return {size, size};
    default:
      return {1, 1};
  }
}

std::size_t longest_part(const Call& call) {
  std::size_t longest = 0;
  for (const Parts* side : {&call.input, &call.output}) {
    longest = std::max(longest, side->count(0));
    for (const Block& part : side->list) {
      longest = std::max(longest, part.count);
    }
  }
  return longest;
}

StagedCollective::StagedCollective(GpuContext& context, const Call& call, std::size_t longest)
    : StagedCollective(
          context, call, longest,
          count_parts(call.signature, context.members.rank(), context.members.size())) {}

StagedCollective::StagedCollective(GpuContext& context, const Call& call, std::size_t longest,
                                   PartCounts counts)
    : Pipeline(context,
               {longest, call.signature.dtype,
                has_one_part(call.signature.verb) ? 1 : context.members.size()},
               has_one_part(call.signature.verb) ? 1 : counts.read + counts.written),
      call_(call),
      counts_(counts) {}

Parts StagedCollective::lay_out(const Parts& parts, std::size_t round, std::byte* start) const {
  Parts pieces{{start, cut().share(parts.first.count, round)}};
  for (const Block& part : parts.list) {
    pieces.list.push_back({start, cut().share(part.count, round)});
    start += pieces.list.back().count * cut().element_bytes;
  }
  return pieces;
}

void StagedCollective::load(std::size_t round, std::byte* room) {
  const Parts pieces = lay_out(call_.input, round, room);
  const std::size_t size = cut().element_bytes;
  for (int part = 0; part < counts_.read; ++part) {
    copy_to_host(pieces.data(part, size), part_of(call_.input, part, size), round);
  }
}

// The round keeps the call's number and digest, so the host channel compares the whole call.
void StagedCollective::start_carrying(std::size_t round, std::byte* room) {
  const bool is_apart = !has_one_part(call_.signature.verb) && counts_.written > 0;
  const std::size_t output_offset = is_apart ? counts_.read * cut().piece * cut().element_bytes : 0;
  round_ = {.signature = call_.signature,
            .input = lay_out(call_.input, round, room),
            .output = lay_out(call_.output, round, room + output_offset),
            .sequence = call_.sequence,
            .digest = call_.digest,
            .dims = call_.dims};
  const Parts& pieces = round_.per_rank_side();
  round_.signature.count = pieces.count(0);
  if ((call_.signature.traits & trait::uneven) != 0) {
    round_.signature.count =
        std::accumulate(pieces.list.begin(), pieces.list.end(), std::size_t{0},
                        [](std::size_t sum, const Block& piece) { return sum + piece.count; });
  }
  context().host.collectives->start(round_);
}

void StagedCollective::unload(std::size_t round, std::byte* /*room*/) {
  const std::size_t size = cut().element_bytes;
  for (int part = 0; part < counts_.written; ++part) {
    copy_to_gpu(part_of(call_.output, part, size), round_.output.data(part, size), round);
  }
}

}  // namespace hocket::detail
