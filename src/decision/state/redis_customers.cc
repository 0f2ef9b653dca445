#include "decision/state/redis_customers.h"

#include "decision/features/timeline.h"
#include "decision/log/entry.h"
#include "decision/state/redis_keys.h"

namespace tael::decision {
namespace {

// ARGV: an item, and its life in seconds. It drops a few that have expired.
const RedisScript kListItem(std::string(kLuaKeep) + R"(
local now = redis.call('TIME')[1]
redis.call('ZADD', KEYS[1], 'GT', now + ARGV[2], ARGV[1])
keep(KEYS[1], ARGV[2] .. '000')
local old = redis.call('ZCOUNT', KEYS[1], 0, now)
if old > 0 then redis.call('ZREMRANGEBYRANK', KEYS[1], 0, math.min(old, 8) - 1) end
)");

}  // namespace

Position CustomerItem::position() const { return {time, decision::unpack(event_key)}; }

CustomerItem CustomerItem::unpack(std::string_view bytes) {
  Unpacker unpacker(bytes);
  CustomerItem item{std::string(unpacker.text()), unpacker.integer()};
  for (uint64_t left = unpacker.count(); left > 0; --left)
    item.entities.emplace(unpacker.take(kKeyDigestBytes));
  while (!unpacker.is_done()) item.edge_keys.emplace(unpacker.take(Entry::kKeyBytes));
  return item;
}

RedisCommand CustomerItem::listing(const std::string& name, int64_t seconds) const {
  constexpr int64_t kMargin = 120;  // What it lists outlives its expiry by a minute.
  std::string bytes;
  Packer(bytes).text(event_key).integer(time).count(entities.size());
  for (const std::string& digest : entities) bytes += digest;
  for (const std::string& key : edge_keys) bytes += key;
  return kListItem.command(name, {bytes, std::to_string(std::max<int64_t>(seconds, 0) + kMargin)});
}

}  // namespace tael::decision
