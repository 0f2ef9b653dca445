#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/status.h"

// The rules for ids. A store finds what holds an id, and these say what that means.
//
// An id can be held by a decision and by an event at once, since a payment may be sent both to be
// decided and to be counted. The two are then one event in the windows, at the time of the first.

namespace tael::decision {

// A request or an event, as far as another with its id is compared with it.
struct IdHolder {
  int64_t time = 0;
  std::string request;              // The digest of its inputs.
  std::optional<int64_t> customer;  // As owner_of() gives it.
};

struct IdHolders {
  std::optional<IdHolder> decision;
  bool is_answered = true;  // If not, a replica has begun that decision, and may have died.
  std::optional<IdHolder> event;
};

enum class IdState : uint8_t {
  New,
  Resumed,      // Another replica began this request, and it is decided from what that one found.
  Answered,     // It gets the first answer.
  Conflict,     // The id came with other inputs.
  OtherTime,    // The id is that of an event, which took place at another time.
  Unreachable,  // A shared store did not say. An answer can still be recorded.
};

IdState judge_request(const IdHolder& request, const IdHolders& holders);

enum class Addition : uint8_t { Added, Duplicate, Conflict };

struct EventJudgement {
  Addition addition = Addition::Added;
  int64_t time = 0;  // At which the event counts.
};

EventJudgement judge_event(const IdHolder& event, const IdHolders& holders);

// What the caller is told of a conflict.
Status id_conflict();

}  // namespace tael::decision
