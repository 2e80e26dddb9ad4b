#include "gloo/gloo_context.hpp"

#include <gloo/context.h>
#include <gloo/transport/context.h>
#include <gloo/transport/tcp/device.h>
#include <netdb.h>

#include <algorithm>
#include <deque>
#include <future>
#include <utility>

#include "base/errors.hpp"

namespace hocket::detail {

namespace {

namespace transport = gloo::transport;

/// Deadlines are the engine's, and Gloo has no value that means "none" in every wait.
constexpr std::chrono::hours gloo_timeout{24 * 365};
/// Gloo reports nothing until a message is whole, and the engine's timeout needs to see progress.
constexpr std::size_t gloo_piece_bytes = std::size_t{8} << 20U;

/// What Gloo's collectives get for a buffer, which is the only place where they wait. This one
/// says whom it waits for and can be interrupted. Once destroyed, its memory is left alone.
class WatchedBuffer final : public transport::UnboundBuffer {
 public:
  WatchedBuffer(void* data, std::size_t bytes, transport::Context& tcp, GlooWorker& worker)
      : UnboundBuffer(data, bytes), tcp_(tcp), worker_(worker) {}

  void send(int to, std::uint64_t slot, std::size_t offset, std::size_t bytes) override {
    for (const Piece& piece : cut(sends_, to, offset, bytes)) {
      piece->send(to, slot, 0, piece->size);
    }
  }
  void recv(int from, std::uint64_t slot, std::size_t offset, std::size_t bytes) override {
    for (const Piece& piece : cut(receives_, from, offset, bytes)) {
      piece->recv(from, slot, 0, piece->size);
    }
  }
  void recv(std::vector<int> /*from*/, std::uint64_t /*slot*/, std::size_t /*offset*/,
            std::size_t /*bytes*/) override {
    fail(ErrorCode::unsupported, "this version of Gloo receives from any source in a collective");
  }

  bool waitSend(int* to, std::chrono::milliseconds /*timeout*/) override {
    return finish_oldest(sends_, to, &UnboundBuffer::waitSend, &UnboundBuffer::abortWaitSend);
  }
  bool waitRecv(int* from, std::chrono::milliseconds /*timeout*/) override {
    return finish_oldest(receives_, from, &UnboundBuffer::waitRecv, &UnboundBuffer::abortWaitRecv);
  }
  // No collective calls these. Waits are interrupted through the worker, piece by piece.
  void abortWaitSend() override {}
  void abortWaitRecv() override {}

 private:
  using Piece = std::unique_ptr<UnboundBuffer>;
  struct Pending {
    int peer;
    std::vector<Piece> pieces;
  };

  /// Both ends cut a message alike, since they agree on its size.
  const std::vector<Piece>& cut(std::deque<Pending>& queue, int peer, std::size_t offset,
                                std::size_t bytes) {
    const std::size_t end = bytes == kUnspecifiedByteCount ? size : offset + bytes;
    std::vector<Piece>& pieces = queue.emplace_back(Pending{peer, {}}).pieces;
    for (; offset < end || pieces.empty(); offset += gloo_piece_bytes) {
      pieces.push_back(tcp_.createUnboundBuffer(static_cast<std::byte*>(ptr) + offset,
                                                std::min(gloo_piece_bytes, end - offset)));
    }
    return pieces;
  }

  bool finish_oldest(std::deque<Pending>& queue, int* peer, bool (UnboundBuffer::*wait)(),
                     void (UnboundBuffer::*interrupt)()) {
    const Pending& oldest = queue.at(0);
    for (const Piece& piece : oldest.pieces) {
      worker_.await(oldest.peer, [&] { (*piece.*wait)(); }, [&] { (*piece.*interrupt)(); });
    }
    if (peer != nullptr) {
      *peer = oldest.peer;
    }
    queue.pop_front();
    return true;
  }

  transport::Context& tcp_;
  GlooWorker& worker_;
  std::deque<Pending> sends_;
  std::deque<Pending> receives_;
};

/// Gloo's TCP transport, with its buffers watched.
class WatchedTransport final : public transport::Context {
 public:
  WatchedTransport(std::shared_ptr<Context> tcp, GlooWorker& worker)
      : Context(tcp->rank, tcp->size), tcp_(std::move(tcp)), worker_(worker) {
    tcp_->setTimeout(gloo_timeout);
  }

  std::unique_ptr<transport::Pair>& getPair(int peer) override { return tcp_->getPair(peer); }
  std::unique_ptr<transport::Pair>& createPair(int peer) override { return tcp_->createPair(peer); }
  std::unique_ptr<transport::UnboundBuffer> createUnboundBuffer(void* data,
                                                                std::size_t bytes) override {
    return std::make_unique<WatchedBuffer>(data, bytes, *tcp_, worker_);
  }

 private:
  std::shared_ptr<Context> tcp_;
  GlooWorker& worker_;
};

class WatchedContext final : public gloo::Context {
 public:
  WatchedContext(GlooWorker& worker, const std::string& host, int own_rank,
                 std::span<GlooAddress> for_peers)
      : Context(own_rank, static_cast<int>(for_peers.size())) {
    device_ = transport::tcp::CreateDevice(host.c_str());
    transportContext_ =
        std::make_shared<WatchedTransport>(device_->createContext(rank, size), worker);
    for (int peer = 0; peer < size; ++peer) {
      if (peer != rank) {
        const std::vector<char> bytes = transportContext_->createPair(peer)->address().bytes();
        static_assert(sizeof(GlooAddress::bytes) >= transport::Address::kMaxByteSize);
        for_peers[peer].length = bytes.size();
        std::copy(bytes.begin(), bytes.end(), for_peers[peer].bytes.begin());
      }
    }
  }
};

/// Closing is the only way to interrupt this, and it resets the connection.
void connect_pair(GlooWorker& worker, int peer, transport::Pair& pair,
                  const std::vector<char>& address) {
  std::promise<void> connected;
  const std::future<void> connection = connected.get_future();
  worker.await(
      peer,
      [&] {
        pair.connect(address);
        connected.set_value();
      },
      [&] {
        if (connection.wait_for(gloo_connecting_grace) != std::future_status::ready) {
          pair.close();
        }
      });
}

}  // namespace

GlooContext open_gloo_context(GlooWorker& worker, const SocketAddress& own, int rank,
                              std::span<GlooAddress> for_peers) {
  std::array<char, NI_MAXHOST> host{};
  if (const int error = getnameinfo(own.get(), own.length(), host.data(), host.size(), nullptr, 0,
                                    NI_NUMERICHOST)) {
    fail(ErrorCode::system, "cannot listen on {}: {}", own.to_string(), gai_strerror(error));
  }
  return std::make_shared<WatchedContext>(worker, host.data(), rank, for_peers);
}

// Every rank goes through its peers in ascending order, so no two wait for each other.
void connect_gloo_context(GlooWorker& worker, gloo::Context& context,
                          std::span<const GlooAddress> from_peers) {
  for (int peer = 0; peer < context.size; ++peer) {
    if (peer != context.rank) {
      const GlooAddress& address = from_peers[peer];
      std::vector<char> bytes(address.bytes.begin(), address.bytes.end());
      bytes.resize(std::min(bytes.size(), address.length));
      connect_pair(worker, peer, *context.getPair(peer), bytes);
    }
  }
}

}  // namespace hocket::detail
