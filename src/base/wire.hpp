#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace hocket::detail {

/// Raise this with any change to what ranks send each other or keep in shared memory.
inline constexpr std::uint32_t protocol_version = 9;

static_assert(std::endian::native == std::endian::little, "the wire format is little-endian");

// A message is a struct with a member `fields(auto& visit)` that calls `visit(a, b, ...)` on its
// members. Those may be numbers, enums, strings, vectors, optionals, structs without padding, or
// other messages.

template <class T>
concept PlainBytes = std::has_unique_object_representations_v<T> && !std::is_same_v<T, bool>;

class Encoder {
 public:
  template <class... Fields>
  void operator()(const Fields&... fields) {
    (put(fields), ...);
  }

  std::string bytes;

 private:
  void put(bool flag) { put(static_cast<std::uint8_t>(flag)); }
  void put(const std::string& text) {
    put(static_cast<std::uint32_t>(text.size()));
    bytes += text;
  }
  template <class T>
  void put(const std::vector<T>& items) {
    put(static_cast<std::uint32_t>(items.size()));
    for (const T& item : items) {
      put(item);
    }
  }
  template <class T>
  void put(const std::optional<T>& item) {
    put(item.has_value());
    if (item) {
      put(*item);
    }
  }
  template <class T>
  void put(const T& value) {
    if constexpr (requires(T& message) { message.fields(*this); }) {
      const_cast<T&>(value).fields(*this);  // One list of fields serves both directions.
    } else {
      static_assert(PlainBytes<T>);
      bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    }
  }
};

/// Never reads past its input, and allocates only for items that are really there.
class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : rest_(bytes) {}

  template <class... Fields>
  void operator()(Fields&... fields) {
    (get(fields), ...);
  }

  [[nodiscard]] bool read_exactly_all() const { return ok_ && rest_.empty(); }

 private:
  template <class T>
  T next() {
    T value{};
    get(value);
    return value;
  }
  std::string_view take(std::size_t size) {
    ok_ = ok_ && size <= rest_.size();
    const std::string_view taken = rest_.substr(0, ok_ ? size : 0);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  void get(bool& flag) { flag = next<std::uint8_t>() != 0; }
  void get(std::string& text) { text = take(next<std::uint32_t>()); }
  template <class T>
  void get(std::vector<T>& items) {
    for (auto left = next<std::uint32_t>(); left > 0 && ok_; --left) {
      items.push_back(next<T>());
    }
  }
  template <class T>
  void get(std::optional<T>& item) {
    if (next<bool>()) {
      get(item.emplace());
    }
  }
  template <class T>
  void get(T& value) {
    if constexpr (requires { value.fields(*this); }) {
      value.fields(*this);
    } else if (const std::string_view bytes = take(sizeof value); ok_) {
      static_assert(PlainBytes<T>);
      std::memcpy(&value, bytes.data(), bytes.size());
    }
  }

  std::string_view rest_;
  bool ok_ = true;
};

template <class... Fields>
std::string encode(const Fields&... fields) {
  Encoder encoder;
  encoder(fields...);
  return std::move(encoder.bytes);
}

/// Empty unless `bytes` is exactly one well-formed message. Enums are not checked for range.
template <class Message>
std::optional<Message> decode(std::string_view bytes) {
  Decoder decoder(bytes);
  Message message{};
  decoder(message);
  return decoder.read_exactly_all() ? std::optional(std::move(message)) : std::nullopt;
}

}  // namespace hocket::detail
