#include "decision/state/redis_series.h"

#include <algorithm>

#include "decision/state/redis_keys.h"

namespace tael::decision {
namespace {

constexpr auto kLifeOfCopy = std::chrono::milliseconds(20);
// A series that misses an event is doubted for this much longer. So one that misses them all is
// not a call to one shard for each.
constexpr int64_t kDoubtAfterMiss = 1'000'000;

// ARGV: the series that this replica feeds or nothing, a time, the time of a live request or
// nothing, the series that missed it, a time after it, and the series to begin at the first time.
const RedisScript kAskSeries(R"(
for _, series in ipairs(ARGV[1] == '' and {} or redis.call('HKEYS', KEYS[1])) do
  local stays = series == 'live' or ARGV[1]:find(' ' .. series .. ' ', 1, true)
  if not stays then redis.call('HDEL', KEYS[1], series) end
end
if ARGV[3] ~= '' then redis.call('HSETNX', KEYS[1], 'live', ARGV[3]) end
for series in ARGV[4]:gmatch('%S+') do
  local since = redis.call('HGET', KEYS[1], series)
  if not since or tonumber(since) < tonumber(ARGV[5]) then
    redis.call('HSET', KEYS[1], series, ARGV[5])
  end
end
for i = 6, #ARGV do redis.call('HSETNX', KEYS[1], ARGV[i], ARGV[2]) end
return redis.call('HGETALL', KEYS[1])
)");

// ARGV: a series, and a time.
const RedisScript kCompleteSeries(R"(
local since = redis.call('HGET', KEYS[1], ARGV[1])
if since and tonumber(since) <= tonumber(ARGV[2]) then return 0 end
return redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
)");

}  // namespace

void RedisSeries::feed_only(const std::string& decision, std::span<const int64_t> series) {
  std::string listed = " ";
  for (const int64_t each : series) listed += std::to_string(each) + ' ';
  const std::lock_guard lock(mutex_);
  copies_[decision] = {std::move(listed)};
}

std::optional<RedisCommand> RedisSeries::asking(const Operation& operation, int64_t since) {
  const std::lock_guard lock(mutex_);
  Copy& copy = copies_[operation.decision];
  const auto is_known = [&](const KeyAccess& access) { return copy.since.contains(access.series); };
  std::string missed;
  for (const int64_t series : operation.missed_series) {
    if (!copy.since.contains(series) || copy.since.at(series) <= operation.time)
      missed += std::to_string(series) + ' ';
  }
  if (Clock::now() < copy.lapses && missed.empty() &&
      std::ranges::all_of(operation.accesses, is_known))
    return std::nullopt;
  copy.lapses = Clock::now() + kLifeOfCopy;
  RedisCommand arguments{copy.fed, std::to_string(since),
                         operation.is_own_type ? std::to_string(operation.time) : "",
                         std::move(missed), std::to_string(operation.time + kDoubtAfterMiss)};
  for (const KeyAccess& access : operation.accesses)
    arguments.push_back(std::to_string(access.series));
  return kAskSeries.command(redis_keys::series(operation.decision), std::move(arguments));
}

void RedisSeries::take(const std::string& decision, const RedisReply& reply) {
  std::map<int64_t, int64_t> since;
  for (size_t i = 0; i + 1 < reply.elements.size(); i += 2) {
    if (reply.elements[i].text != "live")
      since[std::stoll(reply.elements[i].text)] = std::stoll(reply.elements[i + 1].text);
  }
  const std::lock_guard lock(mutex_);
  copies_[decision].since = std::move(since);
}

std::optional<int64_t> RedisSeries::since(const std::string& decision, int64_t series) const {
  const std::lock_guard lock(mutex_);
  const auto copy = copies_.find(decision);
  if (copy == copies_.end() || !copy->second.since.contains(series)) return std::nullopt;
  return copy->second.since.at(series);
}

RedisCommand RedisSeries::completing(const std::string& decision, int64_t series, int64_t since) {
  const std::lock_guard lock(mutex_);
  copies_[decision].lapses = {};
  return kCompleteSeries.command(redis_keys::series(decision),
                                 {std::to_string(series), std::to_string(since)});
}

}  // namespace tael::decision
