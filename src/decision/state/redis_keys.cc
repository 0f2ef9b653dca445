#include "decision/state/redis_keys.h"

#include <algorithm>

namespace tael::decision {

void scan_keys(Redis& redis, const std::string& pattern,
               FunctionRef<void(std::span<const std::string>)> visit) {
  // A slot that moves meanwhile could leave a shard that has yet to be scanned for one that has
  // been, so it then goes through them all again.
  for (std::vector<Redis::Shard> scanned;;) {
    std::vector<Redis::Shard> shards = redis.shards(within_a_minute());
    if (std::ranges::equal(shards, scanned, {}, &Redis::Shard::slots, &Redis::Shard::slots)) return;
    scanned = std::move(shards);
    for (const Redis::Shard& shard : scanned) {
      RedisCommand scan{"SCAN", "0", "MATCH", pattern, "COUNT", "500"};
      do {
        RedisReply page = std::move(redis.call_on(shard, {&scan, 1}, within_a_minute())[0]);
        redis.check(page);
        scan[1] = page.elements.at(0).text;
        std::vector<std::string> names;
        for (RedisReply& name : page.elements.at(1).elements) names.push_back(std::move(name.text));
        if (!names.empty()) visit(names);
      } while (scan[1] != "0");
    }
  }
}

}  // namespace tael::decision
