#include "hocket/elastic.hpp"

#include <algorithm>
#include <exception>
#include <utility>

#include "api/keeper.hpp"
#include "base/errors.hpp"
#include "hocket/hocket.hpp"

namespace hocket {

using detail::Argument;
using detail::Keeper;

namespace {

std::span<std::byte> memory_of(const Argument& part) {
  return {static_cast<std::byte*>(const_cast<void*>(part.address)),
          part.count * element_size(part.dtype)};
}

/// `spares` holds what had to be copied to get it in one piece.
Keeper::Bytes bytes_of(const Argument& part, std::vector<Tensor>& spares) {
  if (part.form == Argument::Form::tensor) {
    const Tensor& flat =
        spares.emplace_back(static_cast<const Tensor*>(part.address)->to(Device()).contiguous());
    return {static_cast<const std::byte*>(flat.data_ptr()),
            flat.numel() * element_size(flat.dtype())};
  }
  return memory_of(part.form == Argument::Form::resized ? part.table->part(part.address, 0) : part);
}

void restore_part(const Argument& part, Keeper::Bytes bytes, std::size_t number) {
  if (part.form == Argument::Form::resized) {
    const Argument& kind = part.table->kind;
    const std::size_t item = kind.struct_bytes > 0 ? kind.struct_bytes : element_size(kind.dtype);
    part.table->resize(const_cast<void*>(part.address), 0, bytes.size() / item);
  }
  std::vector<Tensor> spares;
  const Keeper::Bytes place = bytes_of(part, spares);
  if (place.size() != bytes.size()) {
    detail::fail(ErrorCode::mismatch,
                 "part {} of the job's state has {} bytes, and this rank's has {}", number,
                 bytes.size(), place.size());
  }
  std::ranges::copy(bytes, const_cast<std::byte*>(place.data()));
  if (!spares.empty()) {
    if (Tensor own = *static_cast<const Tensor*>(part.address);
        own.data_ptr() != spares.front().data_ptr()) {
      own.copy_(spares.front());
    }
  }
}

}  // namespace

class Elastic::Run {
 public:
  Run(Communicator first, std::vector<Buffer> state)
      : world(std::move(first)), state_(std::move(state)) {
    if (Keeper::begin(world)) {
      keep();
    }
    regroup(Keeper::Occasion::start);
  }

  void step(const std::function<void(Communicator&)>& body) {
    int newcomers = 0;
    const bool is_whole = is_free_of_loss([&] {
      body(world);
      newcomers = world.newcomers();  // Which also proves that all have got this far.
    });
    if (!is_whole) {
      regroup(Keeper::Occasion::loss);
    } else if (keeper_.count_step() >= keep_every || newcomers > 0) {
      keep();
      if (newcomers > 0) {
        regroup(Keeper::Occasion::newcomers);
      }
    }
  }

  void close() {
    if (std::exchange(is_closed_, true)) {
      return;
    }
    if (std::exchange(is_over, true)) {
      detail::refuse("the job was left after a step that had thrown, so its state may be torn");
    }
    keeper_.check_last_step_stands();
    if (keeper_.is_behind()) {
      keep();
    }
    while (!Keeper::have_all_finished(world)) {
      world = std::move(*keeper_.regroup(world, Keeper::Occasion::loss).world);
    }
    Keeper::end(world);
  }

  Communicator world;
  int keep_every = 1;
  bool is_over = false;
  const int exceptions_before = std::uncaught_exceptions();

 private:
  bool is_free_of_loss(const std::function<void()>& action) {
    try {
      action();
      return true;
    } catch (const std::exception& error) {
      if (!Keeper::has_lost_rank(world, dynamic_cast<const Error*>(&error))) {
        is_over = true;
        throw;
      }
      return false;
    }
  }

  void keep() {
    std::vector<Tensor> spares;
    std::vector<Keeper::Bytes> parts;
    parts.reserve(state_.size());
    for (const Buffer& part : state_) {
      parts.push_back(bytes_of(argument_of(part), spares));
    }
    keeper_.keep(world, parts);
  }

  void regroup(Keeper::Occasion occasion) {
    is_over = true;  // If anything here throws.
    Keeper::Outcome outcome = keeper_.regroup(world, occasion);
    if (outcome.world) {
      world = std::move(*outcome.world);
    }
    const std::vector<Keeper::Bytes> parts = keeper_.parts();
    if (parts.size() != state_.size()) {
      detail::fail(ErrorCode::mismatch, "the job's state has {} parts, and this rank's has {}",
                   parts.size(), state_.size());
    }
    for (std::size_t number = 0; outcome.must_restore && number < parts.size(); ++number) {
      restore_part(argument_of(state_[number]), parts[number], number);
    }
    is_over = false;
  }

  std::vector<Buffer> state_;
  Keeper keeper_;
  bool is_closed_ = false;
};

Elastic::Elastic(const Options& options, std::initializer_list<Buffer> state)
    : Elastic(init(options), std::vector(state)) {}

Elastic::Elastic(Communicator world, std::vector<Buffer> state)
    : run_(std::make_unique<Run>(std::move(world), std::move(state))) {}

Elastic::~Elastic() {
  try {
    if (std::uncaught_exceptions() == run_->exceptions_before) {
      close();
    } else if (!run_->is_over) {
      run_->world.abort();  // Nobody would do again what this rank was doing.
    }
  } catch (const std::exception& error) {
    detail::warn(error.what());
  }
}

void Elastic::step(const std::function<void(Communicator&)>& body) {
  if (run_->is_over) {
    detail::refuse("this job has ended, or a step of it has thrown; its state may be torn");
  }
  run_->step(body);
}

void Elastic::keep_every(int steps) {
  if (steps < 1) {
    detail::refuse("keep_every: `steps` is {}, expected 1 or more", steps);
  }
  run_->keep_every = steps;
}

Communicator& Elastic::world() { return run_->world; }

void Elastic::close() { run_->close(); }

}  // namespace hocket
