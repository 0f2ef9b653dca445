#include "decision/engine/steps.h"

#include "base/error.h"
#include "base/strings.h"

namespace tael::decision {
namespace {

std::optional<int64_t> limit_on_age(const Decision& decision, const RequestBody& body) {
  const std::optional<int64_t>& usual = decision.service.max_age;
  return body.max_age ? std::min(*body.max_age, usual.value_or(INT64_MAX)) : usual;
}

}  // namespace

std::string fetch_lookups(const Decision& decision, const RequestBody& body, RedisLookups& redis,
                          TimePoint deadline, Frame& frame) {
  const std::optional<int64_t> limit = limit_on_age(decision, body);
  for (const Lookup& lookup : decision.features.lookups) {
    if (!lookup.is_in_redis()) lookup.read_column(limit, frame);
  }
  return redis.fetch(decision.features.lookups, limit, deadline, frame);
}

void settle_calls(Evaluator& evaluator, const RequestBody& body, Inquiry& inquiry) {
  evaluator.settle_calls([&](const Lookup& lookup) {
    inquiry.settle(lookup, limit_on_age(evaluator.decision(), body), evaluator.frame());
  });
}

void fetch_calls(Evaluator& evaluator, const RequestBody& body, Inquiry inquiry,
                 TimePoint deadline) {
  for (settle_calls(evaluator, body, inquiry); inquiry.has_questions();
       settle_calls(evaluator, body, inquiry))
    inquiry.ask_and_wait(deadline);
}

void peek_at_subgraph(const Version& version, const Subgraph& subgraph, Store& store,
                      const Operation& operation, Frame& frame) {
  const auto coverage = [&](size_t index) {
    KeyAccess access = operation.accesses[index];
    access.reads_from = operation.time;
    Coverage found;
    store.peek(operation, access, [&](Timeline& /*events*/, Coverage known) { found = known; });
    return found;
  };
  version.settle_subgraph(subgraph, operation, store.graphs(), coverage, frame);
}

Status refusal_for(const Failure& failure) {
  const std::string message =
      fmt::format("no decision was made ({}): {}", cause_name(failure.cause), failure.detail);
  // These two follow from the inputs, so trying again is no use.
  if (failure.cause == Cause::ModelError || failure.cause == Cause::RuleError)
    return {Status::InvalidArgument, message};
  const bool is_overload = failure.cause == Cause::Overload;
  return {Status::Unavailable, message, is_overload ? std::chrono::milliseconds(100) : Duration()};
}

std::string seal_record(std::string_view record, const Vault& vault) {
  if (std::ssize(record) > kLargestRecord) {
    fail(ErrorCode::InvalidArgument, "its record would take {}, and the limit is {}",
         format_bytes(std::ssize(record)), format_bytes(kLargestRecord));
  }
  return vault.seal(record);
}

void attach_event_record(const Version& version, int32_t event_type, const Frame& event,
                         std::string_view id, const Vault& vault, Operation& operation,
                         std::string_view outcome) {
  std::string record;
  JsonWriter json(record);
  json.begin_object().member("id", id);
  if (event_type != 0) json.member("event", version.stored_name(event_type));
  if (!outcome.empty()) json.member("outcome", outcome);
  json.member("decision", operation.decision).member("tenant", operation.tenant);
  json.key("inputs").begin_object();
  for (const InputField& field : version.decision().features.event_types[event_type].fields) {
    if (!field.is_array() && event.values[field.slot].is_present())
      write_value(event.values[field.slot], json.key(field.name));
  }
  json.end_object().member("time", format_timestamp(operation.time)).end_object();
  operation.version = version.hash();
  operation.sealed_record = seal_record(record, vault);
}

Entry make_entry(const Evaluator& evaluator, const Operation& operation, std::string_view record,
                 size_t answer_size, const Vault& vault) {
  return operation.entry(EntryKind::Decision, evaluator.decision().version,
                         seal_record(record, vault), static_cast<int64_t>(answer_size));
}

}  // namespace tael::decision
