#include "decision/engine/follow_ups.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/settings.h"
#include "base/strings.h"
#include "base/utf8.h"
#include "decision/engine/request.h"
#include "decision/folder/record.h"

namespace tael::decision {
namespace {

constexpr size_t kLongestName = 256;
constexpr size_t kLongestReason = 8 << 10;

// Any replica with the record may be asked for a review for as long as it keeps it. The claim of an
// outcome has only to outlast the answer in the shared store, and there may be millions.
constexpr int64_t kReviewClaimLife = 3653 * Contract::kDay;
constexpr int64_t kOutcomeClaimLife = 30 * Contract::kDay;

void check_text(std::string_view name, std::string_view text, size_t most_bytes) {
  if (trim(text).empty() || text.size() > most_bytes)
    fail(ErrorCode::InvalidArgument, "'{}' must have 1 to {} bytes of text", name, most_bytes);
  if (valid_utf8_length(text) != text.size())
    fail(ErrorCode::InvalidArgument, "'{}' must be UTF-8", name);
}

Review read_review(const JsonValue& json) {
  const auto text = [&](std::string_view key) {
    return std::string(json.require(key, "the review").as_string(fmt::format("'{}'", key)));
  };
  return {.outcome = text("outcome"), .by = text("by"), .reason = text("reason")};
}

LaterOutcome read_later_outcome(const JsonValue& json) {
  const JsonValue& label = json.require("label", "the outcome");
  const std::optional<double> number = label.is(JsonValue::Kind::Bool)
                                           ? std::optional<double>(label.as_bool("'label'"))
                                           : label.to_number<double>();
  if (number != 0.0 && number != 1.0) {
    fail(ErrorCode::InvalidArgument,
         "'label' is 1 for a case that went bad, and 0 for one that did not; 'kind' takes a word");
  }
  LaterOutcome outcome{.is_bad = number == 1.0};
  if (const JsonValue* kind = json.find("kind")) outcome.kind = kind->as_string("'kind'");
  if (const JsonValue* time = json.find("time")) {
    const std::optional<Value> value = value_from_json(*time, Type::Timestamp);
    if (!value || !value->is_present())
      fail(ErrorCode::InvalidArgument, "'time' must be {}", describe_type(Type::Timestamp));
    outcome.time = value->micros();
  }
  if (const JsonValue* amount = json.find("amount"))
    outcome.amount = amount->to_number<double>().value_or(NAN);
  return outcome;
}

// A ledger's monthly file may repeat, with fewer details, what was sent when it befell.
bool adds_nothing(const LaterOutcome& outcome, const LaterOutcome& earlier) {
  return outcome.is_bad == earlier.is_bad &&
         (outcome.kind.empty() || name_key(outcome.kind) == name_key(earlier.kind)) &&
         (!outcome.time || outcome.time == earlier.time) &&
         (!outcome.amount || outcome.amount == earlier.amount);
}

}  // namespace

std::vector<std::string> reviewers_outcomes(const Decision& decision) {
  std::vector<std::string> outcomes;
  const auto add = [&](const std::string& outcome) {
    const auto is_same = [&](const std::string& known) {
      return name_key(known) == name_key(outcome);
    };
    if (!outcome.empty() && !is_referral(outcome) && std::ranges::none_of(outcomes, is_same))
      outcomes.push_back(outcome);
  };
  for (const std::string& outcome : decision.outcomes) add(outcome);
  if (!decision.outcomes.empty()) return outcomes;
  add(decision.otherwise.outcome);
  for (const Rule& rule : decision.rules) add(rule.outcome);
  add("approve");
  add("decline");
  return outcomes;
}

FollowUpMessage FollowUpMessage::parse(EntryKind kind, const JsonValue& json) {
  const bool is_review = kind == EntryKind::Review;
  const std::string_view what = is_review ? "the review" : "the outcome";
  const std::vector<std::string> known =
      is_review
          ? std::vector<std::string>{"id", "outcome", "by", "reason", "tenant"}
          : std::vector<std::string>{"id", "label", "kind", "time", "amount", "replace", "tenant"};
  for (const JsonValue& member : json.as_object(what)) {
    if (std::ranges::count(known, member.key()) == 0)
      fail(ErrorCode::InvalidArgument, "{} has {}, and no {}", what, join(known),
           in_quotes(member.key()));
    if (!member.is(JsonValue::Kind::Null) && json.find(member.key()) != &member)
      fail(ErrorCode::InvalidArgument, "{} has {} twice", what, in_quotes(member.key()));
  }
  FollowUpMessage message{.id = std::string(RequestBody::read_id(json.require("id", what)))};
  if (const JsonValue* tenant = json.find("tenant")) message.tenant = tenant->as_string("'tenant'");
  if (const JsonValue* replace = json.find("replace"))
    message.may_replace = replace->as_bool("'replace'");
  if (is_review)
    message.says = read_review(json);
  else
    message.says = read_later_outcome(json);
  message.check();
  return message;
}

void FollowUpMessage::check() const {
  if (const Review* review = std::get_if<Review>(&says)) {
    check_text("by", review->by, kLongestName);
    return check_text("reason", review->reason, kLongestReason);
  }
  const auto& outcome = std::get<LaterOutcome>(says);
  if (!outcome.kind.empty()) check_text("kind", outcome.kind, kLongestName);
  if (outcome.amount && !std::isfinite(*outcome.amount))
    fail(ErrorCode::InvalidArgument, "'amount' must be a finite number");
}

std::optional<Entry> FollowUpRecorder::find_shared(const std::string& decision,
                                                   const std::string& tenant,
                                                   const std::string& id) const {
  const Vault& vault = stores_.vault();
  JsonDocument document;
  // Tenants that share their ids all keep them as the default tenant's.
  for (const std::string_view owner : {std::string_view(tenant), kDefaultTenant}) {
    const Operation asked{.decision = decision,
                          .tenant = tenant,
                          .id_key = id_key_of(vault, id),
                          .event_key = event_key_of(vault, decision, "", owner, id)};
    std::optional<Entry> found = stores_.store().find_shared(asked).decided;
    if (found &&
        document.parse(vault.open(found->body)).require("tenant", "the record").text() == tenant)
      return found;
  }
  return std::nullopt;
}

std::optional<DecidedCase> FollowUpRecorder::find(const std::string& decision,
                                                  const std::string& tenant,
                                                  const std::string& id) const {
  const std::vector<Entry> entries = stores_.log()->entries_with_id(id_key_of(stores_.vault(), id));
  std::optional<Entry> latest;
  for (const Entry& entry : entries) {
    if (entry.kind != EntryKind::Decision || (!decision.empty() && entry.decision != decision) ||
        (!tenant.empty() && entry.tenant != tenant))
      continue;
    if (latest && (latest->decision != entry.decision || latest->tenant != entry.tenant)) {
      const bool by_name = latest->decision != entry.decision;
      fail(ErrorCode::InvalidArgument, "both {} and {} have the id {}: choose one with {}",
           in_quotes(by_name ? latest->decision : latest->tenant),
           in_quotes(by_name ? entry.decision : entry.tenant), in_quotes(id),
           setting_name(by_name ? "--decision" : "--tenant"));
    }
    latest = entry;
  }
  if (!latest && !decision.empty() && !tenant.empty()) latest = find_shared(decision, tenant, id);
  if (!latest) return std::nullopt;
  DecidedCase found{std::move(*latest)};
  for (const Entry& entry : entries) {
    if (entry.is_follow_up() && are_of_one_case(entry, found.decided))
      (entry.kind == EntryKind::Review ? found.review : found.outcome) = entry;
  }
  return found;
}

FollowUp FollowUpRecorder::prepare(const DecidedCase& decided,
                                   const FollowUpMessage& message) const {
  const Vault& vault = stores_.vault();
  thread_local JsonDocument document;
  FollowUp follow_up{.decided_at = decided.decided.sequence};
  if (const Review* given = std::get_if<Review>(&message.says)) {
    Review review = *given;
    const std::string record = vault.open(decided.decided.body);
    review.was = document.parse(record).require("outcome", "the record").text();
    follow_up.entry = follow_up_entry(vault, decided.decided, message.id, review);
    // A replica may die between its claim and its record. The reviewer can then send it again, and
    // need not remember the reason word for word.
    if (!decided.review)
      follow_up.claim = vault.digest({"review", review.outcome, review.by}).view(Entry::kKeyBytes);
    return follow_up;
  }
  LaterOutcome outcome = std::get<LaterOutcome>(message.says);
  if (decided.outcome) {
    const LaterOutcome earlier =
        LaterOutcome::in(document.parse(vault.open(decided.outcome->body)));
    if (adds_nothing(outcome, earlier)) {
      outcome = earlier;
    } else if (message.may_replace) {
      outcome.replaces = earlier.is_bad;
      follow_up.replaces = decided.outcome->sequence;
    }
  }
  follow_up.entry = follow_up_entry(vault, decided.decided, message.id, outcome);
  if (!decided.outcome && !message.may_replace) follow_up.claim = follow_up.entry.request;
  return follow_up;
}

void FollowUpRecorder::record(std::vector<FollowUp> follow_ups,
                              DecisionLog::OnFollowedUp done) const {
  std::vector<Operation> claims;
  std::vector<FollowUp*> claimants;
  for (FollowUp& follow_up : follow_ups) {
    if (follow_up.claim.empty()) continue;
    const Entry& entry = follow_up.entry;
    const int64_t life = entry.kind == EntryKind::Review ? kReviewClaimLife : kOutcomeClaimLife;
    claims.push_back({.decision = entry.decision,
                      .event_key = claim_key_of(stores_.vault(), entry, entry.kind),
                      .request = follow_up.claim,
                      .customer = entry.customer,
                      .time = entry.time,
                      .is_own_type = false,
                      .keep_ids = std::min(life, stores_.retention().value_or(life))});
    claims.back().order = next_arrival();  // It tells the claim from an earlier one like it.
    claimants.push_back(&follow_up);
  }
  if (!claims.empty()) {
    const std::vector<Addition> additions = stores_.store().claim(claims);
    // A duplicate goes to the log too, as its first sending may have reached none.
    for (size_t i = 0; i < additions.size(); ++i) {
      if (additions[i] == Addition::Conflict) claimants[i]->result = FollowUp::Result::Conflict;
      if (additions[i] == Addition::Duplicate) claimants[i]->result = FollowUp::Result::Duplicate;
    }
  }
  stores_.log()->record_follow_ups(std::move(follow_ups), std::move(done));
}

Status FollowUpRecorder::status_of(const FollowUp& follow_up) const {
  if (follow_up.result == FollowUp::Result::Erased)
    return {Status::NotFound, "its record has just been erased, or has expired"};
  if (follow_up.result != FollowUp::Result::Conflict) return {};
  const bool is_review = follow_up.entry.kind == EntryKind::Review;
  if (!follow_up.standing) {
    return {Status::AlreadyExists, is_review ? "the case was settled already, on another replica"
                                             : "another replica has another outcome for the case"};
  }
  JsonDocument document;
  const JsonValue& standing = document.parse(stores_.vault().open(follow_up.standing->body));
  if (is_review) {
    const Review first = Review::in(standing);
    return {Status::AlreadyExists, fmt::format("the case was settled already, as {} by {}",
                                               in_quotes(first.outcome), in_quotes(first.by))};
  }
  return {Status::AlreadyExists,
          fmt::format("the case has another outcome, with the label {}: to put this one in its "
                      "place, ask to replace it",
                      int{LaterOutcome::in(standing).is_bad})};
}

// A case is priced by the version that decided it, from what that knew at the time.
std::string FollowUpRecorder::outputs_of(const ReviewPolicy& policy, const Entry& decided,
                                         std::string_view outcome) const {
  // Of another replica's case, the shared store has only the answer.
  if (decided.sequence == 0) return policy.live.outputs.empty() ? "" : "null";
  const std::shared_ptr<const Decision> version = policy.find_version(decided.version);
  if (version->outputs.empty()) return {};
  const std::string text = stores_.vault().open(decided.body);
  JsonDocument document;
  const JsonValue& record = document.parse(text);
  const ListsAsOf lists(policy.lists.edits(), list_moment_in(record));
  Evaluator evaluator(version);
  return outputs_after_review(record, outcome, evaluator);
}

void FollowUpRecorder::record(const ReviewPolicy& policy, FollowUpMessage message,
                              OnAnswer done) const {
  const Decision& decision = policy.live;
  Review* review = std::get_if<Review>(&message.says);
  if (review != nullptr) {
    const std::vector<std::string> allowed = reviewers_outcomes(decision);
    if (std::ranges::count(allowed, review->outcome) == 0) {
      fail(ErrorCode::InvalidArgument, "the outcome of a review is one of {}, and not {}",
           list_in_quotes(allowed), in_quotes(review->outcome));
    }
  }
  const std::optional<DecidedCase> decided = find(decision.name, message.tenant, message.id);
  if (!decided) {
    fail(ErrorCode::NotFound, "no record of {} has the id {}{}", in_quotes(decision.name),
         in_quotes(message.id),
         stores_.is_shared()
             ? "; once its id is no longer kept, only the replica that decided it knows it"
             : "");
  }
  if (review != nullptr && !decided->review)
    review->outputs = outputs_of(policy, decided->decided, review->outcome);
  const auto answer = [recorder = *this, done = std::move(done)](Status status,
                                                                 std::vector<FollowUp> recorded) {
    std::string text;
    const Status thrown = attempt([&] {
      if (status.ok()) status = recorder.status_of(recorded[0]);
      if (!status.ok()) return;
      const Entry& standing = *recorded[0].standing;
      text = fmt::format(
          R"({},"recorded":"{}","added":{}}})",
          recorder.stores_.vault().open(standing.body).substr(0, standing.answer_size),
          format_timestamp(standing.recorded), recorded[0].result == FollowUp::Result::Added);
    });
    done(thrown.ok() ? status : thrown, std::move(text));
  };
  record({prepare(*decided, message)}, answer);
}

bool FollowUpRecorder::is_claimed_elsewhere(const Entry& decided) const {
  return stores_.store()
      .find_shared({.decision = decided.decision,
                    .event_key = claim_key_of(stores_.vault(), decided, EntryKind::Review)})
      .is_claimed;
}

}  // namespace tael::decision
