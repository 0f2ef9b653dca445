#include "decision/state/redis_graphs.h"

#include "decision/features/wall_clock.h"
#include "decision/state/redis_keys.h"
#include "decision/state/store.h"
#include "decision/state/stored_edges.h"

namespace tael::decision {
namespace {

// ARGV: an edge, and the life of the series' edges in milliseconds.
const RedisScript kAddEdge(std::string(kLuaKeep) + R"(
local life = math.max(redis.call('PTTL', KEYS[1]), tonumber(ARGV[2]))
local oldest = string.format('%d', math.max(redis.call('TIME')[1] * 1000 - life, 0))
redis.call('XADD', KEYS[1], 'MINID', '~', oldest, '*', 'edge', ARGV[1])
keep(KEYS[1], ARGV[2])
)");

// An empty entry tells replicas to read the edges again. The deletion finds nothing, and comes
// first because a Redis that is full refuses a script only if its first write needs memory.
const RedisScript kMarkErasure(R"(
redis.call('XDEL', KEYS[1], '0-1')
return redis.call('XADD', KEYS[1], 'NOMKSTREAM', '*', 'edge', '')
)");

std::pair<uint64_t, uint64_t> parse_entry_id(const std::string& text) {
  return {std::stoull(text), std::stoull(text.substr(text.find('-') + 1))};
}

}  // namespace

RedisGraphs::RedisGraphs(Redis& redis, const Vault& vault)
    : redis_(redis),
      vault_(vault),
      graphs_(Graphs::Disk{[this](int64_t series, FunctionRef<void(const graph::Edge&)> visit) {
                             read_whole(series, visit);
                           },
                           [this] { return changes_.load(); }, kClockSlack}) {}

RedisCommand RedisGraphs::adding(const Posting& edge) {
  std::string bytes;
  Packer(bytes).integer(edge.time).word(edge.id).count(edge.expires).text(edge.value);
  const int64_t seconds = std::max<int64_t>(edge.expires - wall_time() / 1'000'000, 1);
  return kAddEdge.command(redis_keys::edges(edge.key), {bytes, std::to_string(1000 * seconds)});
}

RedisGraphs::EntryId RedisGraphs::read(const std::string& key, EntryId after, TimePoint deadline,
                                       VisitEntry visit) {
  constexpr size_t kEntriesAtOnce = 256;
  for (size_t count = kEntriesAtOnce; count == kEntriesAtOnce;) {
    const RedisReply entries = redis_.call_one(
        {"XRANGE", redis_keys::edges(key), fmt::format("({}-{}", after.first, after.second), "+",
         "COUNT", std::to_string(kEntriesAtOnce)},
        deadline);
    count = entries.elements.size();
    for (const RedisReply& entry : entries.elements) {
      std::optional<Posting> edge;
      if (Unpacker bytes(entry.elements.at(1).elements.at(1).text); !bytes.is_done()) {
        edge = Posting{.key = key,
                       .time = bytes.integer(),
                       .id = static_cast<int64_t>(bytes.word()),
                       .expires = static_cast<int64_t>(bytes.count()),
                       .value = std::string(bytes.text())};
      }
      visit(entry.elements[0].text, edge);
      after = parse_entry_id(entry.elements[0].text);
    }
  }
  return after;
}

void RedisGraphs::read_whole(int64_t series, FunctionRef<void(const graph::Edge&)> visit) {
  const std::string key = key_of_edges(vault_, series);
  // From here on requests follow it, so that no edge falls between their reading and this.
  const RedisReply last =
      redis_.call_one({"XREVRANGE", redis_keys::edges(key), "+", "-", "COUNT", "1"});
  {
    const std::lock_guard lock(mutex_);
    followed_.try_emplace(series, last.elements.empty()
                                      ? EntryId()
                                      : parse_entry_id(last.elements[0].elements.at(0).text));
  }
  read(key, {}, kNever, [&](const std::string& /*id*/, const std::optional<Posting>& edge) {
    if (edge) visit(edge_in(vault_, *edge));
  });
}

void RedisGraphs::follow(std::span<const int64_t> series, TimePoint deadline) {
  for (const int64_t each : series) {
    std::unique_lock lock(mutex_);
    const auto followed = followed_.find(each);
    if (followed == followed_.end()) continue;
    const EntryId after = followed->second;
    lock.unlock();
    const auto take = [&](const std::string& /*id*/, const std::optional<Posting>& edge) {
      if (!edge) {
        ++changes_;
        return;
      }
      const SeriesEdge added{.series = each, .edge = edge_in(vault_, *edge)};
      graphs_.add({&added, 1});
    };
    const EntryId last = read(key_of_edges(vault_, each), after, deadline, take);
    lock.lock();
    if (const auto still = followed_.find(each); still != followed_.end())
      still->second = std::max(still->second, last);
  }
}

void RedisGraphs::follow_all() {
  std::vector<int64_t> series;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [each, last] : followed_) series.push_back(each);
  }
  follow(series, kNever);
}

// A new primary numbers its entries by its own clock, which may be behind the old one's.
void RedisGraphs::start_again() {
  const std::lock_guard lock(mutex_);
  followed_.clear();
  ++changes_;
}

void RedisGraphs::copy(const SeriesCopy& copy) {
  std::vector<RedisCommand> commands;
  const auto take = [&](const std::string& /*id*/, std::optional<Posting> edge) {
    if (!edge) return;
    edge->key = key_of_edges(vault_, copy.to);
    edge->value = move_edge(vault_, *edge, copy.mask);
    edge->expires += copy.longer_by / 1'000'000;
    commands.push_back(adding(*edge));
    if (commands.size() == 256) redis_.call_all(std::exchange(commands, {}), within_a_minute());
  };
  read(key_of_edges(vault_, copy.from), {}, kNever, take);
  redis_.call_all(commands, within_a_minute());
}

int64_t RedisGraphs::erase(const std::string& key, FunctionRef<bool(const Posting&)> goes) {
  const std::string name = redis_keys::edges(key);
  std::vector<RedisCommand> commands;
  read(key, {}, kNever, [&](const std::string& id, const std::optional<Posting>& edge) {
    if (edge && goes(*edge)) commands.push_back({"XDEL", name, id});
  });
  redis_.call_all(commands, within_a_minute());
  redis_.call_one(kMarkErasure.command(name, {}));
  return std::ssize(commands);
}

}  // namespace tael::decision
