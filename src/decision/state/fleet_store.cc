#include "decision/state/fleet_store.h"

#include <fmt/core.h>

namespace tael::decision {
namespace {

constexpr const char* kUploadedKey = "tael:uploaded_decisions";
constexpr const char* kLeaseMilliseconds = "4000";
// Redis does one thing at a time, so large files go in pieces that hold no decision up for long.
constexpr size_t kPieceBytes = 512 << 10;

// The braces keep one decision's keys on one node of a cluster, as a script needs.
std::string fleet_key(std::string_view decision, std::string_view kind) {
  return fmt::format("tael:{{{}}}:fleet:{}", decision, kind);
}

std::string files_key(std::string_view decision, std::string_view version) {
  return fleet_key(decision, fmt::format("files:{}", version));
}

// Nobody waits on these calls, and one may carry much.
TimePoint unhurried() { return Clock::now() + std::chrono::seconds(3); }

std::vector<std::string> texts_in(RedisReply reply) {
  std::vector<std::string> texts;
  for (RedisReply& element : reply.elements) texts.push_back(std::move(element.text));
  return texts;
}

}  // namespace

RedisReply FleetStore::run(std::string_view script, const std::string& decision,
                           std::initializer_list<std::string_view> keys,
                           std::initializer_list<std::string_view> arguments) {
  RedisCommand command{"EVAL", std::string(script), std::to_string(keys.size())};
  for (const std::string_view kind : keys) command.push_back(fleet_key(decision, kind));
  for (const std::string_view argument : arguments) command.emplace_back(argument);
  return redis_.call_one(command, unhurried());
}

std::vector<std::string> FleetStore::uploaded_decisions() {
  return texts_in(redis_.call_one({"SMEMBERS", kUploadedKey}));
}

void FleetStore::add_uploaded_decision(const std::string& decision) {
  redis_.call_one({"SADD", kUploadedKey, decision});
}

FleetStore::Standing FleetStore::standing(const std::string& decision) {
  constexpr std::string_view kScript =
      "return {redis.call('GET', KEYS[1]), redis.call('HGET', KEYS[2], 'version')}";
  std::vector<std::string> texts = texts_in(run(kScript, decision, {"deployment", "coming"}, {}));
  return {std::move(texts.at(0)), std::move(texts.at(1))};
}

bool FleetStore::replace_deployment(const std::string& decision, const std::string& before,
                                    const std::string& after) {
  constexpr std::string_view kScript = R"(
    local now = redis.call('GET', KEYS[1]) or ''
    if now ~= ARGV[1] and now ~= ARGV[2] then return 0 end
    redis.call('SET', KEYS[1], ARGV[2])
    return 1)";
  return run(kScript, decision, {"deployment"}, {before, after}).integer == 1;
}

bool FleetStore::announce(const std::string& decision, const std::string& replica,
                          const std::string& version) {
  constexpr std::string_view kScript = R"(
    if (redis.call('HGET', KEYS[1], 'replica') or ARGV[1]) ~= ARGV[1] then return 0 end
    redis.call('HSET', KEYS[1], 'replica', ARGV[1], 'version', ARGV[2])
    return redis.call('PEXPIRE', KEYS[1], ARGV[3]))";
  return run(kScript, decision, {"coming"}, {replica, version, kLeaseMilliseconds}).integer == 1;
}

void FleetStore::end_announcement(const std::string& decision, const std::string& replica) {
  constexpr std::string_view kScript =
      "if redis.call('HGET', KEYS[1], 'replica') == ARGV[1] then redis.call('DEL', KEYS[1]) end";
  run(kScript, decision, {"coming"}, {replica});
}

bool FleetStore::has_files(const std::string& decision, const std::string& version) {
  return redis_.call_one({"HEXISTS", files_key(decision, version), "pieces"}).integer == 1;
}

void FleetStore::put_files(const std::string& decision, const std::string& version,
                           std::string_view packed) {
  const std::string key = files_key(decision, version);
  size_t pieces = 0;
  for (; pieces * kPieceBytes < packed.size(); ++pieces) {
    const std::string_view piece = packed.substr(pieces * kPieceBytes, kPieceBytes);
    redis_.call_one({"HSET", key, std::to_string(pieces), std::string(piece)}, unhurried());
  }
  redis_.call_one({"HSET", key, "pieces", std::to_string(pieces)}, unhurried());
}

std::optional<std::string> FleetStore::files(const std::string& decision,
                                             const std::string& version) {
  const std::string key = files_key(decision, version);
  const RedisReply pieces = redis_.call_one({"HGET", key, "pieces"});
  if (pieces.kind == RedisReply::Kind::Nil) return std::nullopt;
  std::string packed;
  for (int64_t i = 0; i < std::stoll(pieces.text); ++i) {
    const RedisReply piece = redis_.call_one({"HGET", key, std::to_string(i)}, unhurried());
    if (piece.kind == RedisReply::Kind::Nil) return std::nullopt;
    packed += piece.text;
  }
  return packed;
}

void FleetStore::remove_files(const std::string& decision, const std::string& version) {
  redis_.call_one({"UNLINK", files_key(decision, version)});
}

// Each report follows the time at which it lapses. That is by Redis's clock, which all replicas
// share.
void FleetStore::report(const std::string& decision, const std::string& replica,
                        const std::string& text) {
  constexpr std::string_view kScript = R"(
    if ARGV[2] == '' then return redis.call('HDEL', KEYS[1], ARGV[1]) end
    local lapses = tonumber(redis.call('TIME')[1]) + ARGV[3] / 1000
    redis.call('HSET', KEYS[1], ARGV[1], string.format('%d %s', lapses, ARGV[2]))
    return redis.call('PEXPIRE', KEYS[1], ARGV[3]))";
  run(kScript, decision, {"replicas"}, {replica, text, kLeaseMilliseconds});
}

std::vector<std::string> FleetStore::reports(const std::string& decision) {
  constexpr std::string_view kScript = R"(
    local now, all, running = tonumber(redis.call('TIME')[1]), redis.call('HGETALL', KEYS[1]), {}
    for i = 1, #all, 2 do
      local lapses, text = string.match(all[i + 1], '^(%d+) (.*)$')
      if tonumber(lapses) > now then
        running[#running + 1] = text
      else
        redis.call('HDEL', KEYS[1], all[i])
      end
    end
    return running)";
  return texts_in(run(kScript, decision, {"replicas"}, {}));
}

void FleetStore::add_edit(const std::string& decision, const Edit& edit) {
  constexpr std::string_view kScript = R"(
    if redis.call('HSETNX', KEYS[2], ARGV[1], ARGV[2]) == 1 then
      redis.call('RPUSH', KEYS[1], ARGV[1])
    end)";
  run(kScript, decision, {"edit_ids", "edits"}, {edit.id, edit.sealed});
}

std::optional<std::vector<FleetStore::Edit>> FleetStore::edits_after(const std::string& decision,
                                                                     int64_t count,
                                                                     const std::string& last_id) {
  constexpr std::string_view kScript = R"(
    local count, found, bytes = tonumber(ARGV[1]), {}, 0
    if count > 0 and redis.call('LINDEX', KEYS[1], count - 1) ~= ARGV[2] then return false end
    for _, id in ipairs(redis.call('LRANGE', KEYS[1], count, count + 499)) do
      found[#found + 1] = id
      found[#found + 1] = redis.call('HGET', KEYS[2], id)
      bytes = bytes + #found[#found]
      if bytes > 1000000 then break end
    end
    return found)";
  RedisReply reply =
      run(kScript, decision, {"edit_ids", "edits"}, {std::to_string(count), last_id});
  if (reply.kind == RedisReply::Kind::Nil) return std::nullopt;
  std::vector<std::string> texts = texts_in(std::move(reply));
  std::vector<Edit> edits;
  for (size_t i = 0; i + 1 < texts.size(); i += 2)
    edits.push_back({std::move(texts[i]), std::move(texts[i + 1])});
  return edits;
}

}  // namespace tael::decision
