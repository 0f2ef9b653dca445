#include "decision/state/store.h"

#include <algorithm>

#include "decision/features/wall_clock.h"
#include "decision/log/stored_timelines.h"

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

std::string window_key(std::string_view digest, const TenantMask& mask, int64_t series,
                       SummaryKind kind) {
  std::string key(mask.begin(), mask.end());
  std::ranges::transform(key, digest, key.begin(), std::bit_xor<char>());
  key += Packed(series);
  return kind.code() == 0 ? key : key.append(Packed(kind.code()));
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

// From its arrival, so that history which is loaded late is not deleted as it comes.
int64_t Operation::expiry(int64_t span) const {
  return second_after(std::max(time, arrival ? *arrival : wall_time()) + span + max_lateness);
}

Event Operation::event(const KeyAccess& access) const {
  return {.time = time,
          .id = position().second,
          .value = access.adds.value_or(0),
          .text = access.adds_text,
          .arrival = kind_in_key(access.key).holds == SummaryKind::Ends ? order : 0,
          .expires = expiry(access.span),
          .customer = owner_of(customer)};
}

std::vector<Posting> window_events(const Vault& vault, const Operation& operation) {
  std::vector<Posting> events;
  for (const KeyAccess& access : operation.accesses) {
    if (access.adds) events.push_back(posting_of(vault, access.key, operation.event(access)));
  }
  return events;
}

EventId event_id_of(const Operation& operation) {
  return {operation.event_key, second_after(wall_time() + operation.keep_ids)};
}

}  // namespace tael::decision
