#include "decision/engine/steps.h"

namespace tael::decision {

std::string fetch_lookups(const Decision& decision, const RequestBody& body, RedisLookups& redis,
                          TimePoint deadline, Frame& frame) {
  std::optional<int64_t> limit = decision.service.max_age;
  if (body.max_age) limit = std::min(*body.max_age, limit.value_or(INT64_MAX));
  for (const Lookup& lookup : decision.features.lookups) {
    if (!lookup.is_in_redis()) lookup.read_column(limit, frame);
  }
  return redis.fetch(decision.features.lookups, limit, deadline, frame);
}

Entry make_entry(const Evaluator& evaluator, const Operation& operation, std::string_view record,
                 size_t answer_size, const Vault& vault) {
  return {.time = operation.time,
          .decision = operation.decision,
          .version = evaluator.decision().version,
          .tenant = operation.tenant,
          .id_key = operation.id_key,
          .answer_size = static_cast<int64_t>(answer_size),
          .customer = operation.customer,
          .request = operation.request,
          .body = vault.seal(record)};
}

}  // namespace tael::decision
