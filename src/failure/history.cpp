#include "failure/history.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

namespace hocket::detail {

namespace {

std::uint64_t with_signature(std::uint64_t digest, const Signature& signature) {
  constexpr std::uint64_t uneven_bit = std::bit_cast<std::array<std::uint64_t, 3>>(
      Signature{.verb = {}, .dtype = {}, .op = {}, .traits = trait::uneven})[1];
  const auto words = signature.words();
  const bool counts = !has_pairwise_sizes(signature.verb);
  return mix(mix(digest + signature.struct_bytes, counts ? words[0] : 0),
             counts ? words[1] : words[1] & ~uneven_bit);
}

/// In place: a copy of what was just stored piece by piece would wait for those stores.
void fill(Record& record, std::uint64_t sequence, std::uint64_t digest, const Signature& signature,
          const Dims& dims) {
  record.sequence = sequence;
  record.digest = digest;
  record.signature = signature;
  record.dims = dims;
}

}  // namespace

void History::append(const Signature& signature, std::uint64_t digest, const Dims& dims) {
  digest_ = digest;
  ++entered_;
  fill(collectives_[entered_ % collectives_.size()], entered_, digest, signature, dims);
}

void History::enter(Call& call) {
  const Signature& signature = call.signature;
  call.digest = with_signature(digest_ ^ call.digest, signature);
  if ((signature.traits & trait::uneven) != 0 && !has_pairwise_sizes(signature.verb)) {
    for (const Block& part : call.per_rank_side().list) {
      call.digest = mix(call.digest, part.count);
    }
  }
  append(signature, call.digest, call.dims);
  fill(last_run_, entered_, call.digest, signature, call.dims);
  call.sequence = entered_;
}

void History::enter_refused(Verb verb) {
  const Signature signature{.verb = verb, .traits = trait::refused};
  append(signature, with_signature(digest_, signature));
}

const Record* History::find(std::uint64_t sequence) const {
  const Record& record =
      sequence == pinned_.sequence ? pinned_ : collectives_[sequence % collectives_.size()];
  return sequence > 0 && record.sequence == sequence ? &record : nullptr;
}

std::vector<Record> History::recent() const {
  std::vector<Record> records;
  if (pinned_.sequence > 0 && pinned_.sequence + collectives_.size() <= entered_) {
    records.push_back(pinned_);
  }
  for (auto back = std::min<std::uint64_t>(entered_, collectives_.size()); back > 0; --back) {
    records.push_back(*find(entered_ + 1 - back));
  }
  return records;
}

std::optional<std::pair<Record, Record>> History::first_difference(
    const std::vector<Record>& theirs) const {
  for (const Record& other : theirs) {
    if (const Record* own = find(other.sequence); own != nullptr && own->digest != other.digest) {
      return std::pair(*own, other);
    }
  }
  return std::nullopt;
}

std::string History::describe_last_calls() const {
  std::string text;
  std::uint64_t sequence = entered_;
  std::uint64_t transfer = transfer_count_;
  for (std::size_t shown = 0; shown < calls_shown && sequence + transfer > 0; ++shown) {
    const TransferRecord& latest = transfers_[(transfer - 1) % transfers_.size()];
    std::string call;
    if (transfer > 0 && latest.after >= sequence) {
      call = describe(latest.signature, latest.peer);
      --transfer;
    } else {
      const Record& record = *find(sequence);
      call = fmt::format("#{} {}{}", sequence, describe(record.signature), describe(record.dims));
      --sequence;
    }
    text = text.empty() ? call : fmt::format("{}; {}", call, text);
  }
  return text.empty() ? "none" : text;
}

}  // namespace hocket::detail
