#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "decision/features/outcome_words.h"
#include "decision/log/entry.h"
#include "json/document.h"

// A decision is not the end of a case. A person may review it, and in time the lender learns how it
// turned out. Each of these follow-ups is an entry of its own, so the first answer stays as it was.
// It has its decision's name, tenant, id, customer and time. It is therefore found by the same id,
// and sealed, erased and verified as any other entry is.

namespace tael::decision {

// A person's word on a case. It settles a referral, and overrides any other outcome.
struct Review {
  std::string outcome;
  std::string by;
  std::string reason;
  std::string was;      // The outcome of the first answer.
  std::string key;      // The name of the API key that sent it, if one did.
  std::string outputs;  // Those of its outcome, as JSON, if it has any. in() does not read them.

  static Review in(const JsonValue& body);
  bool is_override() const { return !is_referral(was) && outcome != was; }
};

// How a case turned out, such as a default or a chargeback.
struct LaterOutcome {
  bool is_bad = false;
  std::string kind;              // The sender's own word for it, if there is one.
  std::optional<int64_t> time;   // When it befell.
  std::optional<double> amount;  // That was lost.
  std::optional<bool> replaces;  // Whether the outcome that it takes the place of was bad.

  static LaterOutcome in(const JsonValue& body);
};

// The entry that follows up a decision's, whose request had this id. Its `request` is a digest of
// what it says, by which a repeat is known. It has yet to be stamped.
Entry follow_up_entry(const Vault& vault, const Entry& decided, std::string_view id,
                      const Review& review);
Entry follow_up_entry(const Vault& vault, const Entry& decided, std::string_view id,
                      const LaterOutcome& outcome);

// The same for a decision, its shadows and its follow-ups. An id that is used again is another
// case.
bool are_of_one_case(const Entry& a, const Entry& b);
// Stands for the case in a table in memory.
uint64_t case_number(const Entry& entry);
// The id under which replicas claim the case's follow-up of this kind in the store that they share.
std::string claim_key_of(const Vault& vault, const Entry& entry, EntryKind kind);

// A follow-up on its way to the log, which takes one of each kind for a case.
struct FollowUp {
  enum class Result : uint8_t {
    Added,
    Duplicate,
    Conflict,  // The case has one that says something else.
    Erased,    // Its decision was, meanwhile.
  };

  Entry entry;
  int64_t decided_at = 0;  // The decision's entry, or 0 if only another replica has it.
  int64_t replaces = 0;    // An entry whose place it may take.
  std::string claim;       // A digest of what it says, for the shared store. Empty needs no claim.

  Result result = Result::Added;
  std::optional<Entry> standing;  // The case's own afterwards, unless only another replica has it.
};

}  // namespace tael::decision
