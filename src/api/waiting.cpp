// Waiting for several requests.

#include <algorithm>
#include <exception>
#include <map>
#include <vector>

#include "api/request_access.hpp"
#include "base/errors.hpp"
#include "engine/engine.hpp"

namespace hocket {

namespace {

using detail::Duration;
using detail::RequestAccess;

bool is_passed_over(Request& request) {
  return RequestAccess::is_picked(request) || RequestAccess::is_cancelled(request);
}

/// Of threads that share the requests, only one gets each.
std::optional<std::size_t> pick_ended(std::span<Request* const> requests) {
  const auto found = std::ranges::find_if(requests, [](Request* request) {
    const detail::Operation* operation = RequestAccess::operation_of(*request);
    return (operation == nullptr || operation->is_complete()) && !is_passed_over(*request) &&
           !RequestAccess::is_picked(*request).exchange(true);
  });
  return found != requests.end() ? std::optional(found - requests.begin()) : std::nullopt;
}

// A thread can sleep on only one group. Among several it takes turns, which grow with the wait, and
// the others' helpers do their work meanwhile.
void await_one(std::span<Request* const> requests, Duration limit) {
  constexpr Duration longest_turn = std::chrono::milliseconds(20);
  constexpr Duration eager_for = std::chrono::milliseconds(2);
  std::map<detail::Engine*, std::vector<detail::Operation*>> groups;
  for (Request* request : requests) {
    if (detail::Operation* operation = RequestAccess::operation_of(*request);
        !is_passed_over(*request)) {
      groups[operation->engine.get()].push_back(operation);
    }
  }
  if (groups.empty()) {
    detail::refuse("wait_any: none of the {} requests is left to wait for", requests.size());
  }
  const detail::TimePoint began = detail::Clock::now();
  for (Duration waited{}; waited <= limit; waited = detail::Clock::now() - began) {
    const Duration turn = groups.size() == 1
                              ? limit - waited
                              : std::min(waited / 8, longest_turn) / std::ssize(groups);
    for (const auto& [engine, operations] : groups) {
      if (engine->wait_any(
              operations, turn,
              waited < eager_for ? detail::Patience::of_caller() : detail::Patience())) {
        return;
      }
    }
  }
}

}  // namespace

std::optional<std::size_t> wait_any_for(std::span<Request* const> requests,
                                        std::chrono::nanoseconds limit) {
  std::optional<std::size_t> index = pick_ended(requests);
  if (!index) {
    await_one(requests, std::clamp(limit, {}, detail::longest_wait));
    index = pick_ended(requests);
  }
  if (index) {
    requests[*index]->wait();
  }
  return index;
}

std::size_t wait_any(std::span<Request> requests) {
  std::vector<Request*> each(requests.size());
  std::ranges::transform(requests, each.begin(), [](Request& request) { return &request; });
  std::optional<std::size_t> index;
  while (!index) {  // Another thread may cancel or take the one that ends the wait.
    index = wait_any_for(each, detail::longest_wait);
  }
  return *index;
}

void wait_all(std::span<Request> requests) {
  std::exception_ptr first_error;
  for (Request& request : requests) {
    try {
      if (!RequestAccess::is_cancelled(request)) {
        request.wait();
      }
    } catch (const Error&) {
      if (!first_error && !RequestAccess::is_cancelled(request)) {
        first_error = std::current_exception();
      }
    }
  }
  if (first_error) {
    std::rethrow_exception(first_error);
  }
}

}  // namespace hocket
