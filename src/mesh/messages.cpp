#include "mesh/messages.hpp"

#include <algorithm>
#include <utility>

#include "base/wire.hpp"

namespace hocket::detail {

namespace {

bool in_range(const Hello& hello) {
  return !hello.stream ||
         (hello.stream->traffic <= Traffic::tagged && hello.stream->flow < Stream::most_flows);
}
bool in_range(const StripesWanted& wanted) {
  return wanted.traffic <= Traffic::tagged && wanted.flows <= Stream::most_flows &&
         wanted.proven <= wanted.flows;
}
bool in_range(const FabricNote& note) {
  return note.act <= FabricNote::Act::decline && note.traffic <= Traffic::tagged;
}
bool in_range(const Sharing& sharing) { return sharing.act <= Sharing::Act::withdraw; }
bool in_range(const StreamWanted& wanted) { return wanted.traffic <= Traffic::tagged; }
bool in_range(const Confirmation& confirmation) { return confirmation.round < 31; }
bool in_range(const Notes& notes) {
  return notes.standing <= Notes::Standing::closed &&
         (!notes.cause || (notes.cause->code >= ErrorCode::invalid_argument &&
                           notes.cause->code <= ErrorCode::system)) &&
         std::all_of(notes.recent.begin(), notes.recent.end(),
                     [](const Record& record) { return is_well_formed(record.signature); });
}
bool in_range(const auto& /*without_enums*/) { return true; }

template <std::size_t index = 0>
bool read_message(Decoder& decoder, std::size_t kind, Message& message) {
  if constexpr (index == std::variant_size_v<Message>) {
    return false;
  } else {
    if (kind != index) {
      return read_message<index + 1>(decoder, kind, message);
    }
    auto& body = message.emplace<index>();
    decoder(body);
    return decoder.read_exactly_all() && in_range(body);
  }
}

}  // namespace

std::string encode_letter(GroupId group, const Message& message) {
  const auto kind = static_cast<std::uint8_t>(message.index());
  return std::visit([&](const auto& body) { return encode(group, kind, body); }, message);
}

std::optional<Letter> decode_letter(std::string_view frame) {
  Decoder decoder(frame);
  std::optional<Letter> letter(std::in_place);
  std::uint8_t kind = 0;
  decoder(letter->group, kind);
  if (!read_message(decoder, kind, letter->message)) {
    letter.reset();
  }
  return letter;
}

}  // namespace hocket::detail
