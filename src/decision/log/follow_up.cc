#include "decision/log/follow_up.h"

#include "base/function_ref.h"
#include "decision/features/value_text.h"

namespace tael::decision {
namespace {

// `write_terms` gives the members that make a repeat the same, and `write_context` the others.
Entry make_follow_up(const Vault& vault, EntryKind kind, const Entry& decided, std::string_view id,
                     FunctionRef<void(JsonWriter&)> write_terms,
                     FunctionRef<void(JsonWriter&)> write_context) {
  std::string body;
  JsonWriter json(body);
  json.begin_object().member("id", id);
  write_terms(json.member("entry", kind == EntryKind::Review ? "review" : "outcome"));
  const Digest terms = vault.digest({"follow-up", body});
  write_context(json);
  json.member("decision", decided.decision).member("tenant", decided.tenant);
  const auto answer_size = std::ssize(body);
  json.end_object();
  return {.kind = kind,
          .time = decided.time,
          .decision = decided.decision,
          .version = decided.version,
          .tenant = decided.tenant,
          .id_key = decided.id_key,
          .answer_size = answer_size,
          .customer = decided.customer,
          .request = std::string(terms.view(Entry::kKeyBytes)),
          .body = vault.seal(body)};
}

}  // namespace

Review Review::in(const JsonValue& body) {
  const auto text = [&](std::string_view key) {
    return std::string(body.require(key, "the review").text());
  };
  return {text("outcome"), text("by"), text("reason"), text("was"),
          body.find("key") ? text("key") : ""};
}

LaterOutcome LaterOutcome::in(const JsonValue& body) {
  LaterOutcome outcome{.is_bad = body.require("label", "the outcome").text() == "1"};
  if (const JsonValue* kind = body.find("kind")) outcome.kind = kind->text();
  if (const JsonValue* time = body.find("time")) outcome.time = parse_timestamp(time->text());
  if (const JsonValue* amount = body.find("amount")) outcome.amount = amount->to_number<double>();
  if (const JsonValue* label = body.find("replaces")) outcome.replaces = label->text() == "1";
  return outcome;
}

Entry follow_up_entry(const Vault& vault, const Entry& decided, std::string_view id,
                      const Review& review) {
  return make_follow_up(
      vault, EntryKind::Review, decided, id,
      [&](JsonWriter& json) {
        json.member("outcome", review.outcome).member("by", review.by);
        json.member("reason", review.reason);
      },
      [&](JsonWriter& json) {
        json.member("was", review.was);
        if (!review.outputs.empty()) json.key("outputs").raw(review.outputs);
        if (!review.key.empty()) json.member("key", review.key);
      });
}

Entry follow_up_entry(const Vault& vault, const Entry& decided, std::string_view id,
                      const LaterOutcome& outcome) {
  return make_follow_up(
      vault, EntryKind::Outcome, decided, id,
      [&](JsonWriter& json) {
        json.member("label", int{outcome.is_bad});
        if (!outcome.kind.empty()) json.member("kind", outcome.kind);
        if (outcome.time) json.member("time", format_timestamp(*outcome.time));
        if (outcome.amount) json.member("amount", *outcome.amount);
      },
      [&](JsonWriter& json) {
        if (outcome.replaces) json.member("replaces", int{*outcome.replaces});
      });
}

bool are_of_one_case(const Entry& a, const Entry& b) {
  return a.id_key == b.id_key && a.time == b.time && a.decision == b.decision &&
         a.tenant == b.tenant;
}

uint64_t case_number(const Entry& entry) {
  // The key of an id is a digest already, so the rest need only be spread over its bits.
  constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;
  const std::hash<std::string> hash;
  const uint64_t scope = (hash(entry.decision) * kOdd) ^ hash(entry.tenant);
  return static_cast<uint64_t>(entry.id_key) ^ ((scope + static_cast<uint64_t>(entry.time)) * kOdd);
}

std::string claim_key_of(const Vault& vault, const Entry& entry, EntryKind kind) {
  return std::string(vault
                         .digest({"claim", Packed(static_cast<int64_t>(kind)), entry.decision,
                                  entry.tenant, Packed(entry.id_key), Packed(entry.time)})
                         .view(Entry::kKeyBytes));
}

}  // namespace tael::decision
