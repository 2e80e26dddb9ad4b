#include "api/bindings.hpp"

#include <algorithm>
#include <numeric>
#include "rendezvous/invitation.hpp"

#include "api/calls.hpp"
#include "api/entry.hpp"
#include "api/overlaps.hpp"
#include "api/request_access.hpp"
#include "gpu/gpu_work.hpp"

namespace hocket::detail {

Request enter(Communicator& communicator, const Invocation& invocation, Manner manner) {
  return RequestAccess::make(start(CommunicatorAccess::group_of(communicator), invocation, manner));
}

Request enter(Communicator& communicator, std::span<const TransferInvocation> transfers,
              Manner manner) {
  Group& group = CommunicatorAccess::group_of(communicator);
  return transfers.empty() ? Request()
                           : RequestAccess::make(start_transfers(group, transfers, manner));
}

std::optional<Status> try_to_pass(Communicator& communicator, const TransferInvocation& transfer) {
  return try_to_pass(CommunicatorAccess::group_of(communicator), transfer);
}

void count_refused(Communicator& communicator, Verb verb) {
  CommunicatorAccess::group_of(communicator).engine().count_refused(verb);
}

Request count_newcomers(Communicator& communicator, const std::shared_ptr<int>& count) {
  *count = CommunicatorAccess::group_of(communicator).count_own_newcomers();
  Request request =
      enter(communicator, {.verb = Verb::newcomers, .out = argument_of(Buffer(*count))},
            {.wait = std::chrono::milliseconds(10)});
  if (!has_ended(request)) {
    request.on_complete([count](const Error*) {});  // The caller may give up on it.
  }
  return request;
}

bool has_ended(const Request& request) {
  const Operation* operation = RequestAccess::operation_of(request);
  return operation == nullptr || operation->is_complete();
}

bool has_succeeded(const Request& request) {
  const Operation* operation = RequestAccess::operation_of(request);
  return operation == nullptr || (operation->is_complete() && !operation->error);
}

bool await_launch(Request& request, std::chrono::nanoseconds limit) {
  const Operation* operation = RequestAccess::operation_of(request);
  if (has_ended(request) || !operation->holdings.gpu) {
    return true;
  }
  const GpuWork& work = *operation->holdings.gpu;
  return operation->engine->wait_until(
      [&] { return work.is_launched() || work.is_staged() || operation->is_complete(); }, limit);
}

bool is_staged(const Request& request) {
  const Operation* operation = RequestAccess::operation_of(request);
  return operation == nullptr || !operation->holdings.gpu || operation->holdings.gpu->is_staged();
}

bool is_cancelled(const Request& request) { return RequestAccess::is_cancelled(request); }

void put_back(Communicator& communicator, const TransferInvocation& send) {
  Group& group = CommunicatorAccess::group_of(communicator);
  Operation operation;
  const Transfer transfer = marshal_transfer(send, group.size(), operation);
  operation.holdings.fill_stand_ins();
  group.engine().put_back(transfer);
}

std::chrono::nanoseconds time_awake() { return Clock::now().time_since_epoch(); }

void visit_overlaps(std::span<const Argument> buffers,
                    const std::function<bool(std::size_t, std::size_t)>& visit) {
  std::vector<Footprint> footprints(buffers.size());
  std::ranges::transform(buffers, footprints.begin(), footprint_of);
  visit_overlaps(footprints, visit);
}

void give_up(Request& request, const Error& reason) {
  RequestAccess::operation_of(request)->engine->abort(reason);
}

void give_up(Communicator& communicator, const Error& reason) {
  CommunicatorAccess::group_of(communicator).engine().abort(reason);
}

void check_healthy(Communicator& communicator) {
  CommunicatorAccess::group_of(communicator).engine().check_healthy();
}

void work_for(Communicator& communicator, std::chrono::nanoseconds limit) {
  CommunicatorAccess::group_of(communicator).engine().work_for(limit);
}

void note_meeting(int size) {
  if (size < 0 || is_launchers_size(size)) {
    tell_launcher({Report::Kind::meeting});
  }
}

bool invites_to_elastic_job(const std::string& init_method) {
  return Invitation::from_text(init_method).value_or(Invitation()).enclosure ==
         Invitation::to_elastic_job;
}

Communicator make_twin(Communicator& communicator) {
  std::vector<int> everyone(communicator.size());
  std::iota(everyone.begin(), everyone.end(), 0);
  return CommunicatorAccess::group_of(communicator).derive(everyone, "callbacks");
}

}  // namespace hocket::detail
