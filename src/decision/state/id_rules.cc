#include "decision/state/id_rules.h"

namespace tael::decision {
namespace {

// An event may have fewer inputs than the decision that it is, so those need not be equal.
bool may_be_one_payment(const IdHolder& a, const IdHolder& b) {
  return a.request == b.request || !a.customer || !b.customer || a.customer == b.customer;
}

}  // namespace

IdState judge_request(const IdHolder& request, const IdHolders& holders) {
  if (holders.decision) {
    if (holders.decision->request != request.request) return IdState::Conflict;
    return holders.is_answered ? IdState::Answered : IdState::Resumed;
  }
  if (!holders.event) return IdState::New;
  if (!may_be_one_payment(request, *holders.event)) return IdState::Conflict;
  return holders.event->time == request.time ? IdState::New : IdState::OtherTime;
}

EventJudgement judge_event(const IdHolder& event, const IdHolders& holders) {
  const std::optional<IdHolder>& first = holders.event ? holders.event : holders.decision;
  if (!first) return {Addition::Added, event.time};
  const bool is_same =
      holders.event ? first->request == event.request : may_be_one_payment(event, *first);
  return {is_same ? Addition::Duplicate : Addition::Conflict, first->time};
}

Status id_conflict() {
  return {Status::AlreadyExists, "this id was used with other inputs: each request needs its own"};
}

}  // namespace tael::decision
