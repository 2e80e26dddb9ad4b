#pragma once

#include "gpu/pipeline.hpp"

namespace hocket::detail {

/// How many parts a rank's call reads, and how many it writes.
struct PartCounts {
  int read;
  int written;
};

PartCounts count_parts(const Signature& signature, int rank, int size);

/// The most elements in any part that this rank knows of.
std::size_t longest_part(const Call& call);

/// A collective on GPU memory, as a series of the same collective on the host channel. Each takes
/// the next piece of every part, so reductions give the very bits that they give on the CPU.
class StagedCollective final : public Pipeline {
 public:
  /// `longest` is the most elements in any part on any rank.
  StagedCollective(GpuContext& context, const Call& call, std::size_t longest);

 private:
  StagedCollective(GpuContext& context, const Call& call, std::size_t longest, PartCounts counts);

  void load(std::size_t round, std::byte* room) override;
  void start_carrying(std::size_t round, std::byte* room) override;
  Progress carry() override { return context().host.collectives->advance(); }
  void unload(std::size_t round, std::byte* room) override;

  /// The round's share of `parts`, laid end to end from `start`.
  [[nodiscard]] Parts lay_out(const Parts& parts, std::size_t round, std::byte* start) const;

  const Call& call_;
  PartCounts counts_;
  Call round_;
};

}  // namespace hocket::detail
