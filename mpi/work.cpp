#include "work.hpp"

namespace hocket::mpi {

Bytes Work::allocate(MPI_Count bytes) {
  return array_of(scratch_.emplace_back(new std::byte[bytes]).get(), bytes);
}

Bytes Work::copy_of(const Region& region) {
  const Bytes packed = allocate(region.bytes);
  region.pack(packed);
  return packed;
}

Bytes Work::stage(const Region& region, bool is_read) {
  const Bytes packed = is_read ? copy_of(region) : allocate(region.bytes);
  staged_.push_back({region, packed, region.type->shared_from_this()});
  return packed;
}

void Work::set_timeout(std::optional<std::chrono::nanoseconds> timeout) {
  for (std::optional<Request>* each : {&request, &companion}) {
    if (*each) {
      (*each)->set_timeout(timeout);
    }
  }
}

Request* Work::unfinished() {
  if (request && !request->is_completed()) {
    return &*request;
  }
  return companion && !companion->is_completed() ? &*companion : nullptr;
}

void Work::refuse_type() const {
  throw Failure{
      MPI_ERR_TYPE,
      fmt::format("rank {} sent {} with tag {}, but rank {} receives {}", received.source,
                  to_string(received.dtype), received.tag, comm->rank, expected->labels.name),
      comm->shared_from_this()};
}

void Work::throw_failure(bool is_starting) {
  Failure failure = current_failure(comm);
  // The group may also have failed earlier, in a collective.
  if (failure.error_class == MPI_ERR_NOT_SAME && is_receive &&
      failure.text.starts_with("ranks disagree on a message")) {
    failure.error_class = MPI_ERR_TRUNCATE;
  }
  // A collective that this layer refuses must still take its number, or the next would meet it.
  try {
    if (is_starting && is_collective_ && comm != nullptr && !failure.is_from_core) {
      comm->core.broadcast({}, -1);
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is refused, as meant.
  }
  throw std::move(failure);
}

void Work::await() {
  try {
    for (std::optional<Request>* each : {&request, &companion}) {
      if (*each && !(*each)->wait_for(brief_wait)) {
        set_timeout(std::nullopt);
        (*each)->wait();
      }
    }
    received = request && is_receive ? request->wait() : received;
  } catch (...) {
    is_cancelled = cancel();
    is_cancelled ? staged_.clear() : throw_failure(false);
  }
  for (const Staged& each : std::exchange(staged_, {})) {
    each.region.unpack(is_receive ? each.packed.first(received.bytes) : each.packed);
  }
}

Request meet(Communicator& core, const std::string& name) {
  const ReduceFunction nothing{1, [](const void*, void*, std::size_t) {}, name};
  return core.all_reduce_async(Buffer(), nothing);
}

}  // namespace hocket::mpi
