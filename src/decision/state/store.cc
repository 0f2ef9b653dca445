#include "decision/state/store.h"

#include <algorithm>
#include <bit>

#include "decision/features/wall_clock.h"

namespace tael::decision {
namespace {

int64_t second_after(int64_t micros) { return micros / 1'000'000 + 1; }

}  // namespace

TenantMask mask_of_tenant(std::string_view tenant) {
  TenantMask mask{};
  if (!tenant.empty() && tenant != kDefaultTenant)
    sha256_of_parts({"tenant", tenant}).view().copy(mask.data(), mask.size());
  return mask;
}

std::string window_key(std::string_view digest, const TenantMask& mask, int64_t series) {
  std::string key(mask.begin(), mask.end());
  std::ranges::transform(key, digest, key.begin(), std::bit_xor<char>());
  return key.append(Packed(series));
}

graph::NodeKey masked_node(graph::NodeKey node, const TenantMask& mask) {
  return node ^ static_cast<graph::NodeKey>(unpack({mask.data(), mask.size()}));
}

std::vector<SeriesEdge> Operation::dated_edges() const {
  std::vector<SeriesEdge> dated = edges;
  for (SeriesEdge& each : dated) {
    each.edge.time = time;
    each.edge.event = unpack(event_key);
  }
  return dated;
}

EventJudgement Operation::judge_as_event(const IdHolders& holders) const {
  EventJudgement judged = judge_event(as_holder(), holders);
  if (must_be_known && judged.addition == Addition::Added) judged.addition = Addition::Conflict;
  return judged;
}

Entry Operation::entry(EntryKind kind, std::string its_version, std::string sealed_body,
                       int64_t answer_size) const {
  return {.kind = kind,
          .time = time,
          .decision = decision,
          .version = std::move(its_version),
          .tenant = tenant,
          .id_key = id_key,
          .answer_size = answer_size,
          .customer = customer,
          .request = request,
          .body = std::move(sealed_body)};
}

Posting event_of(const Operation& operation, std::string_view key, int64_t span,
                 std::string value) {
  // From its arrival, so that history which is loaded late is not deleted as it comes.
  const int64_t start =
      std::max(operation.time, operation.arrival ? *operation.arrival : wall_time());
  return {.key = std::string(key),
          .time = operation.time,
          .id = unpack(operation.event_key),
          .expires = second_after(start + span + operation.max_lateness),
          .customer = owner_of(operation.customer),
          .value = std::move(value)};
}

std::vector<Posting> window_events(const Vault& vault, const Operation& operation) {
  std::vector<Posting> events;
  for (const KeyAccess& access : operation.accesses) {
    if (access.adds)
      events.push_back(
          event_of(operation, access.key, access.span, seal_value(vault, operation, access)));
  }
  return events;
}

EventId event_id_of(const Operation& operation) {
  return {operation.event_key, second_after(wall_time() + operation.keep_ids)};
}

std::string seal_value(const Vault& vault, const Operation& operation, const KeyAccess& access) {
  const Packed bits(std::bit_cast<int64_t>(*access.adds));
  if (!vault.has_key()) return std::string(bits);
  // With the context, equal amounts do not look equal.
  return vault.seal(bits, access.key + operation.event_key);
}

double open_value(const Vault& vault, std::string_view sealed) {
  return std::bit_cast<double>(unpack(vault.has_key() ? vault.open(sealed) : sealed));
}

}  // namespace tael::decision
