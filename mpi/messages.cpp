// Calls between two ranks. A receive takes the bytes of any message that fits, since MPI matches
// by type signature, and then checks what can be known of the types.

#include <thread>

#include "work.hpp"

namespace hocket::mpi {

namespace {

constexpr Status from_nobody{.source = MPI_PROC_NULL, .tag = MPI_ANY_TAG};

struct Message : Object<Message> {
  static constexpr Kind kind{"message", MPI_MESSAGE_NULL, MPI_ERR_REQUEST};
  Message(Comm& on, const Claimed& found) : comm(on.shared_from_this()), claimed(found) {}
  std::shared_ptr<Comm> comm;
  Claimed claimed;
};

/// Only its size is used, as a bound on the copies that buffered sends make.
Bytes attached;

struct Envelope {
  Envelope(const Comm& comm, int its_rank, int its_tag, bool is_source)
      : is_null(its_rank == MPI_PROC_NULL),
        rank(is_source && its_rank == MPI_ANY_SOURCE ? any_source : its_rank),
        tag(is_source && its_tag == MPI_ANY_TAG ? any_tag : its_tag) {
    if (rank == its_rank && !is_null) {
      require_index(rank, comm.size, MPI_ERR_RANK, is_source ? "`source`" : "`dest`");
    }
    require(tag >= 0 || tag != its_tag, MPI_ERR_TAG, "the tag is {}, expected 0 or more", tag);
  }
  bool is_null;
  int rank;
  int tag;
};

AsyncConstBuffer typed(Bytes bytes, const Region& region) {
  const DType dtype = region.type->basic != nullptr ? region.type->basic->sent_as : DType::uint8;
  return borrowed(bytes.data(), bytes.size() / element_size(dtype), dtype);
}

void receive(Work& work, const Region& region, const auto&... from) {
  work.is_receive = true;
  work.expected = region.type->basic;
  const Bytes room = work.output(region);
  work.is_async ? void(work.request = work.comm->core.recv_async(any_bytes(room), from...))
                : void(work.received = work.comm->core.recv(any_bytes(room), from...));
}

void receive_from(Work& work, const Region& region, const Envelope& from) {
  from.is_null ? void(work.received = from_nobody) : receive(work, region, from.rank, from.tag);
}

/// `find` gives the message if it has come.
bool look(MPI_Comm handle, int source, int tag, MPI_Status* status, const auto& find) {
  const std::shared_ptr<Comm> comm = comm_at(handle).shared_from_this();
  const Envelope from(*comm, source, tag, true);
  const std::optional<Status> found = from.is_null ? from_nobody : find(comm->core, from);
  found ? write_status(*found, false, status) : std::this_thread::yield();
  return found.has_value();
}

bool claim(MPI_Comm comm, int source, int tag, MPI_Message* message, MPI_Status* status,
           bool waits) {
  *message = source == MPI_PROC_NULL ? MPI_MESSAGE_NO_PROC : MPI_MESSAGE_NULL;
  return look(comm, source, tag, status, [&](Communicator& core, const Envelope& from) {
    const auto found =
        waits ? core.claim(from.rank, from.tag) : core.try_claim(from.rank, from.tag);
    *message =
        found ? Table<Message>::give(std::make_shared<Message>(comm_at(comm), *found)) : *message;
    return found ? std::optional(found->status) : std::nullopt;
  });
}

}  // namespace

void Send(Work& work, const void* in, MPI_Count count, MPI_Datatype type, int rank, int tag,
          MPI_Comm comm) {
  if (const Envelope to(work.on(comm), rank, tag, false); !to.is_null) {
    const Region region(in, count, type);
    HOCKET_RUN(send, typed(work.input(region), region), to.rank, to.tag);
  }
}

void Ssend(Work& work, const void* in, MPI_Count count, MPI_Datatype type, int rank, int tag,
           MPI_Comm comm) {
  if (const Envelope to(work.on(comm), rank, tag, false); !to.is_null) {
    const Region region(in, count, type);
    HOCKET_RUN(deliver, typed(work.input(region), region), to.rank, to.tag);
  }
}

void Bsend(Work& work, const void* in, MPI_Count count, MPI_Datatype type, int rank, int tag,
           MPI_Comm comm) {
  const Envelope to(work.on(comm), rank, tag, false);
  if (to.is_null) {
    return;
  }
  const Region region(in, count, type);
  require(region.bytes <= std::ssize(attached), MPI_ERR_BUFFER,
          "the message has {} bytes, but MPI_Buffer_attach has given only {}", region.bytes,
          attached.size());
  drain_buffered_to(std::ssize(attached) - region.bytes);
  auto sending = std::make_shared<Work>(true);
  sending->buffered_bytes = region.bytes;
  sending->start([&](Work& own) {
    own.request = own.on(comm).core.send_async(typed(own.copy_of(region), region), to.rank, to.tag);
  });
  orphan(std::move(sending));
}

void Buffer_attach(void* buffer, MPI_Count bytes) {
  require(attached.data() == nullptr, MPI_ERR_BUFFER, "a buffer is attached already");
  attached = array_of(static_cast<std::byte*>(buffer), bytes);
}

void Buffer_detach(void* address, auto* bytes) {
  require_pointer(address, "buffer_addr");
  drain_buffered_to(0);
  store(bytes, std::ssize(attached));
  *static_cast<void**>(address) = std::exchange(attached, {}).data();
}

void Recv(Work& work, void* out, MPI_Count count, MPI_Datatype type, int rank, int tag,
          MPI_Comm comm) {
  const Envelope from(work.on(comm), rank, tag, true);
  receive_from(work, {out, from.is_null ? 0 : count, type}, from);
}

void Sendrecv(Work& work, const void* in, MPI_Count in_count, MPI_Datatype in_type, int destination,
              int in_tag, void* out, MPI_Count out_count, MPI_Datatype out_type, int source,
              int out_tag, MPI_Comm comm) {
  const Envelope to(work.on(comm), destination, in_tag, false);
  const Envelope from(*work.comm, source, out_tag, true);
  const Region sent(in, to.is_null ? 0 : in_count, in_type);
  const Region room(out, from.is_null ? 0 : out_count, out_type);
  if (!to.is_null) {
    const Bytes bytes = in == out ? work.copy_of(sent) : work.input(sent);
    work.companion = work.comm->core.send_async(typed(bytes, sent), to.rank, to.tag);
  }
  receive_from(work, room, from);
}

void Sendrecv_replace(Work& work, void* data, MPI_Count count, MPI_Datatype type, int destination,
                      int in_tag, int source, int out_tag, MPI_Comm comm) {
  Sendrecv(work, data, count, type, destination, in_tag, data, count, type, source, out_tag, comm);
}

void Probe(int source, int tag, MPI_Comm comm, MPI_Status* status) {
  look(comm, source, tag, status,
       [](Communicator& core, const Envelope& from) { return core.probe(from.rank, from.tag); });
}

void Iprobe(int source, int tag, MPI_Comm comm, int* flag, MPI_Status* status) {
  *flag = look(comm, source, tag, status, [](Communicator& core, const Envelope& from) {
    return core.try_probe(from.rank, from.tag);
  });
}

void Mprobe(int source, int tag, MPI_Comm comm, MPI_Message* message, MPI_Status* status) {
  claim(comm, source, tag, message, status, true);
}

void Improbe(int source, int tag, MPI_Comm comm, int* flag, MPI_Message* message,
             MPI_Status* status) {
  *flag = claim(comm, source, tag, message, status, false);
}

void Mrecv(Work& work, void* out, MPI_Count count, MPI_Datatype type, MPI_Message* handle) {
  if (*handle == MPI_MESSAGE_NO_PROC) {
    *handle = MPI_MESSAGE_NULL;
    work.received = from_nobody;
    return;
  }
  const Message& message = Table<Message>::at(*handle);
  work.on(message.comm->handle);
  receive(work, {out, count, type}, message.claimed);
  Table<Message>::take_back(handle);
}

}  // namespace hocket::mpi

#include "entries/messages.inc"
