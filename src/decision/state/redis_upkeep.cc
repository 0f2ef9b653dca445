// What is done to shared state apart from deciding: building series, checking, and erasing.

#include <algorithm>

#include "base/error.h"
#include "decision/features/wall_clock.h"
#include "decision/state/redis_keys.h"
#include "decision/state/redis_store.h"
#include "decision/state/stored_edges.h"

namespace tael::decision {
namespace {

// Visits a customer's items, each with the second at which it expires.
void scan_items(Redis& redis, const std::string& name,
                FunctionRef<void(const std::string& member, int64_t expires)> visit) {
  RedisCommand scan{"ZSCAN", name, "0", "COUNT", "500"};
  do {
    const RedisReply page = redis.call_one(scan, within_a_minute());
    scan[2] = page.elements.at(0).text;
    const std::vector<RedisReply>& parts = page.elements.at(1).elements;
    for (size_t i = 0; i + 1 < parts.size(); i += 2)
      visit(parts[i].text, static_cast<int64_t>(std::stod(parts[i + 1].text)));
  } while (scan[2] != "0");
}

// An erasure must find the copies too, which may lie in other entities and last longer.
void list_copies(Redis& redis, const Vault& vault, const SeriesCopy& copy) {
  const auto list = [&](const std::string& name) {
    std::vector<RedisCommand> commands;
    scan_items(redis, name, [&](const std::string& member, int64_t expires) {
      const CustomerItem item = CustomerItem::unpack(member);
      CustomerItem copied{item.event_key, item.time, {}, item.edge_keys};
      for (const std::string& digest : item.entities)
        copied.entities.emplace(entity_in_key(window_key(digest, copy.mask, 0)));
      if (copied.edge_keys.contains(key_of_edges(vault, copy.from)))
        copied.edge_keys.insert(key_of_edges(vault, copy.to));
      commands.push_back(
          copied.listing(name, expires + (copy.longer_by - wall_time()) / 1'000'000));
    });
    redis.call_all(commands, within_a_minute());
  };
  scan_keys(redis, std::string(redis_keys::kCustomers) + '*',
            [&](std::span<const std::string> names) { std::ranges::for_each(names, list); });
}

// Visits a timeline's events as they were at one moment or later, though it is saved meanwhile.
void scan_timeline(RedisEntities& entities, Redis& redis, RedisReply reply,
                   const std::string& digest, int64_t series,
                   FunctionRef<void(const std::string& key, const Event&)> visit) {
  Position from{INT64_MIN, 0};
  for (std::optional<Position> stuck_at;; reply = redis.call_one(entities.reading(digest))) {
    try {
      Entity entity(entities, digest, std::move(reply), kNever);
      for (const std::string& key : entity.keys()) {
        if (series_in_key(key) != series) continue;
        entity.timeline(key).scan(from, [&](const Event& event) {
          visit(key, event);
          from = event.position();
          return true;
        });
      }
      return;
    } catch (const PageGone&) {
      if (std::exchange(stuck_at, from) == from) throw;
    }
  }
}

}  // namespace

// If two replicas recorded an event, it counts at the time that Redis has.
void RedisStore::restore_events(std::span<const Operation> operations) {
  std::vector<RedisCommand> commands;
  for (const Operation& operation : operations)
    commands.push_back({"GET", redis_keys::id(operation.event_key)});
  const std::vector<RedisReply> replies = redis_.call_all(commands, within_a_minute());
  std::vector<Shared> all;
  for (size_t i = 0; i < operations.size(); ++i) {
    Shared& shared = all.emplace_back(shared_of(operations[i]));
    const HeldId id = HeldId::unpack(replies[i].text);
    if (id.first() != nullptr &&
        std::abs(id.first()->time - shared.holder.time) < operations[i].keep_ids)
      shared.follow(*id.first());
  }
  merge(all, {}, within_a_minute());
}

// One replica's log cannot say whose the other replicas' events are. So a series is handed to a
// tenant only if there was just the one, and only by the first replica to ask.
void RedisStore::copy_series(const SeriesCopy& copy) {
  constexpr size_t kEventsAtOnce = 8192;
  if (copy.is_divided) return;
  const std::string handed_over = redis_keys::of_decision(copy.decision, "handed over");
  const std::string series = std::to_string(copy.to);
  if (copy.is_to_tenant && redis_.call_one({"SISMEMBER", handed_over, series}).integer != 0) return;
  const auto since_of = [&](int64_t id) {
    const RedisReply since =
        redis_.call_one({"HGET", redis_keys::series(copy.decision), std::to_string(id)});
    return since.text.empty() ? INT64_MAX : std::stoll(since.text);
  };
  const int64_t since = since_of(copy.from);
  if (copy.is_as_complete && since_of(copy.to) <= since) return;

  const bool has_edges =
      redis_.call_one({"EXISTS", redis_keys::edges(key_of_edges(vault_, copy.from))}).integer > 0;
  if (has_edges || copy.longer_by > 0 || copy.mask != TenantMask{})
    list_copies(redis_, vault_, copy);
  graphs_.copy(copy);
  std::vector<KeyedEvent> events;
  const auto flush = [&] {
    RedisEntities::Changes changes;
    add_to_changes(std::exchange(events, {}), changes);
    entities_.change(std::move(changes), within_a_minute());
  };
  const auto take = [&](const std::string& key, const Event& event) {
    events.push_back({window_key(key, copy.mask, copy.to, copy.kind), event});
    events.back().event.expires += copy.longer_by / 1'000'000;
    if (events.size() == kEventsAtOnce) flush();
  };
  scan_keys(redis_, std::string(redis_keys::kEntities) + '*',
            [&](std::span<const std::string> names) {
              std::vector<std::string> digests;
              std::vector<RedisCommand> commands;
              for (const std::string& name : names) {
                digests.push_back(
                    from_hex(name.substr(name.find('{') + 1, 2 * kKeyDigestBytes)).value_or(""));
                commands.push_back(entities_.reading(digests.back()));
              }
              for (auto digest = digests.begin();
                   RedisReply & reply : redis_.call(commands, within_a_minute()))
                scan_timeline(entities_, redis_, std::move(reply), *digest++, copy.from, take);
            });
  flush();
  if (copy.is_as_complete) redis_.call_one(series_.completing(copy.decision, copy.to, since));
  if (copy.is_to_tenant) redis_.call_one({"SADD", handed_over, series});
}

void RedisStore::note_history(const LoadedHistory& history) {
  for (const int64_t series : history.series)
    redis_.call_one(series_.completing(history.decision, series, history.span.first));
  redis_.call_one({"SADD",
                   redis_keys::of_decision(history.decision, "histories:", history.event_type),
                   std::string(Packed(history.span.first)).append(Packed(history.span.last))});
  if (log_ != nullptr) log_->note_history(history);
}

std::vector<TimeSpan> RedisStore::histories(const std::string& decision,
                                            const std::string& event_type) {
  std::vector<TimeSpan> spans;
  const RedisReply listed =
      redis_.call_one({"SMEMBERS", redis_keys::of_decision(decision, "histories:", event_type)});
  for (const RedisReply& span : listed.elements)
    spans.push_back({unpack(span.text), unpack(span.text.substr(sizeof(int64_t)))});
  if (!event_type.empty()) return spans;
  const RedisReply live = redis_.call_one({"HGET", redis_keys::series(decision), "live"});
  if (!live.text.empty()) spans.push_back({std::stoll(live.text), INT64_MAX});
  return spans;
}

void RedisStore::feed_only(const std::string& decision, std::span<const int64_t> series) {
  log_->feed_only(decision, series);
  series_.feed_only(decision, series);
}

std::vector<std::string> RedisStore::risks() {
  const RedisCommand questions[] = {{"CONFIG", "GET", "appendonly"},
                                    {"CONFIG", "GET", "appendfsync"},
                                    {"CONFIG", "GET", "maxmemory"},
                                    {"CONFIG", "GET", "maxmemory-policy"}};
  std::set<std::string> found;
  for (const Redis::Shard& shard : redis_.shards()) {
    std::vector<std::string> settings;
    for (const RedisReply& reply : redis_.call_on(shard, questions)) {
      if (reply.elements.size() != 2)
        return {"it refuses CONFIG GET, so whether it may lose or evict writes is unknown"};
      settings.push_back(reply.elements[1].text);
    }
    if (settings[0] != "yes" || settings[1] != "always")
      found.emplace("it may lose writes in a crash: set 'appendonly yes' and 'appendfsync always'");
    if (settings[2] != "0" && settings[3] != "noeviction")
      found.emplace("it may evict ids and events: set 'maxmemory-policy noeviction'");
  }
  return {found.begin(), found.end()};
}

// The list goes last, so an erasure that is cut off can be run again.
int64_t RedisStore::erase(std::string_view customer, std::span<const int64_t> events_that_stay) {
  const std::string key = customer_key_of(vault_, customer);
  const std::string list = redis_keys::customer(unpack(key));
  const std::set<uint64_t> staying(events_that_stay.begin(), events_that_stay.end());
  RedisEntities::Changes changes;
  std::map<std::string, std::set<Position>> edges;
  std::vector<RedisIds::Update> ids;
  std::vector<RedisCommand> unlistings;
  scan_items(redis_, list, [&](const std::string& member, int64_t /*expires*/) {
    const CustomerItem item = CustomerItem::unpack(member);
    if (staying.contains(item.position().second)) return;
    for (const std::string& digest : item.entities)
      changes[digest].removals.push_back({item.position()});
    for (const std::string& edge_key : item.edge_keys) edges[edge_key].insert(item.position());
    ids.push_back({item.event_key});
    unlistings.push_back({"ZREM", list, member});
  });
  // A request that was refused is listed too, and its id may since have gone to another customer.
  std::set<Position> others;
  const auto forget = [&](size_t i, HeldId& id) {
    const bool is_theirs =
        (id.decision && id.decision->customer == key) || (id.event && id.event->customer == key);
    if (is_theirs) id = {};
    if (id.first() != nullptr) others.emplace(id.first()->time, unpack(ids[i].event_key));
  };
  ids_.update(ids, forget, within_a_minute());
  for (auto& [digest, change] : changes)
    std::erase_if(change.removals,
                  [&](const auto& removal) { return others.contains(removal.position); });

  auto [events, met_pages] =
      entities_.change(std::move(changes), Clock::now() + std::chrono::hours(1));
  for (const auto& of_series : edges) {
    events += graphs_.erase(of_series.first, [&](const Posting& edge) {
      const Position position(edge.time, edge.id);
      return of_series.second.contains(position) && !others.contains(position);
    });
  }
  if (met_pages) std::this_thread::sleep_for(RedisEntities::kLifeOfRetiredPage);
  redis_.call_all(unlistings, within_a_minute());
  return events;
}

}  // namespace tael::decision
