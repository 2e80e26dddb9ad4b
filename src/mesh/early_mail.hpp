#pragma once

#include <list>
#include <map>
#include <optional>
#include <unordered_map>

#include "mesh/messages.hpp"
#include "net/conduit.hpp"

namespace hocket::detail {

/// What has come for groups that this process has not made yet, or never will, or has forgotten.
/// Nothing tells those apart, so mail goes as soon as its sender has left and it is of no more use.
class EarlyMail {
 public:
  struct Item {
    int peer = 0;
    Message message;  ///< A Hello, for a stream.
    Descriptor attached;
    Conduit stream;
  };

  void add(GroupId group, Item item);
  /// Oldest first.
  std::list<Item> take(GroupId group);
  void on_departure(int peer, bool has_died);

 private:
  enum class Sender { present, closed, failed };

  struct Box {
    std::list<Item> items;
    std::map<int, Sender> senders;
    std::optional<std::list<GroupId>::iterator> place_among_deserted;
  };

  void tidy(GroupId group, Box& box);
  void forget_oldest_deserted();

  std::unordered_map<GroupId, Box> boxes_;
  std::list<GroupId> deserted_;  ///< Those that hold only the words of leavers, oldest first.
};

}  // namespace hocket::detail
