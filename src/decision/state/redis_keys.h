#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <fmt/core.h>

#include "base/function_ref.h"
#include "base/hex.h"
#include "decision/crypto/digest.h"
#include "decision/state/redis.h"

// The names of shared state in Redis. Each id, entity and customer has a slot of its own, so a
// Cluster spreads them evenly. Only an entity's keys share one, by the braces in their names.
// docs/internals/windows.md says what each holds.

namespace tael::decision::redis_keys {

inline std::string id(std::string_view event_key) { return "tael:i:" + to_hex(event_key); }

inline std::string phrases(uint64_t checksum) { return fmt::format("tael:w:{:016x}", checksum); }

constexpr std::string_view kEntities = "tael:e:";
// The part is empty for the entity's own hash.
inline std::string entity(std::string_view digest, std::string_view part = {}) {
  return fmt::format("{}{{{}}}{}", part.empty() ? kEntities : "tael:p:", to_hex(digest), part);
}

constexpr std::string_view kCustomers = "tael:c:";
inline std::string customer(int64_t owner) {
  return std::string(kCustomers) + to_hex(Packed(owner));
}

inline std::string edges(std::string_view key) { return "tael:g:" + to_hex(key); }

inline std::string series(std::string_view decision) { return fmt::format("tael:s:{}", decision); }

inline std::string of_decision(std::string_view decision, std::string_view kind,
                               std::string_view digest = {}) {
  return fmt::format("tael:{{{}}}:{}{}", decision, kind, to_hex(digest));
}

}  // namespace tael::decision::redis_keys

namespace tael::decision {

// The deadline of work that no request waits for.
inline TimePoint within_a_minute() { return Clock::now() + std::chrono::minutes(1); }

// Visits the names that match a pattern, some hundreds at a time, on every shard. One may come
// twice.
void scan_keys(Redis& redis, const std::string& pattern,
               FunctionRef<void(std::span<const std::string> names)> visit);

// The start of a script that calls keep(key, milliseconds), which never shortens a key's life.
constexpr std::string_view kLuaKeep = R"(
local function keep(key, life)
  if redis.call('PTTL', key) < tonumber(life) then redis.call('PEXPIRE', key, life) end
end
)";

}  // namespace tael::decision
