#include "mesh/correspondence.hpp"

#include <algorithm>
#include <utility>

#include "mesh/messages.hpp"

namespace hocket::detail {

void Correspondence::add(std::string letter, std::shared_ptr<const Descriptor> attached) {
  pending_.push_back({++added_, std::move(letter), std::move(attached)});
}

void Correspondence::write_to(Connection& connection) {
  if (connection.is_unix()) {
    for (; !pending_.empty(); pending_.pop_front()) {
      connection.send(pending_.front().letter, pending_.front().attached);
    }
  }
  for (; written_ < pending_.size(); ++written_) {
    Pending& next = pending_[written_];
    next.attached.reset();
    connection.send(encode_letter(0, Numbered{next.number, next.letter}));
  }
}

void Correspondence::take_receipt(std::uint64_t through) {
  for (; !pending_.empty() && pending_.front().number <= through; pending_.pop_front()) {
    written_ -= std::min<std::size_t>(written_, 1);
  }
}

bool Correspondence::admit(std::uint64_t number) {
  return number > std::exchange(admitted_, std::max(admitted_, number));
}

}  // namespace hocket::detail
