#pragma once

#include <memory>
#include <string>
#include <vector>

#include "rendezvous/launchers/init_method.hpp"
#include "rendezvous/methods/board.hpp"
#include "rendezvous/methods/method.hpp"

// Each method keeps a reference to the Participant. `one_host` says that the launcher knows all
// ranks to be on one host, so that the door can stay on loopback.

namespace hocket::detail::meeting {

/// Rank 0 listens on `host`, on the first of `ports` that is free.
std::unique_ptr<RendezvousMethod> address_rendezvous(const Participant& self, std::string host,
                                                     std::vector<std::uint16_t> ports,
                                                     bool one_host);

/// Rank 0 leaves an invitation in the store. There `one_host` is only a hint.
std::unique_ptr<RendezvousMethod> store_rendezvous(const Participant& self, Store store,
                                                   bool one_host);

/// Rank 0 hands an invitation to all through the caller's all-gather.
std::unique_ptr<RendezvousMethod> all_gather_rendezvous(const Participant& self,
                                                        AllGather all_gather);

/// The same through a launcher's board, which serves a process only once: later meetings are held
/// at the place of the first.
std::unique_ptr<RendezvousMethod> launcher_rendezvous(const Participant& self,
                                                      const BoardOpener& open_board);

/// Whoever locks the file leads, and writes an invitation in it.
std::unique_ptr<RendezvousMethod> file_rendezvous(const Participant& self, std::string path);

/// The leader repeats an invitation to the group. Processes without ranks elect it first.
std::unique_ptr<RendezvousMethod> multicast_rendezvous(const Participant& self,
                                                       const Endpoint& group);

/// A client of the store that torchrun's agent holds. It connects on first use.
Store torchrun_store(const Endpoint& agent, TimePoint deadline);

}  // namespace hocket::detail::meeting
