#include "decision/state/redis_lookups.h"

#include "base/error.h"
#include "decision/features/value_text.h"

namespace tael::decision {

Fetched RedisLookups::read_reply(const Lookup& lookup, const RedisReply& reply) {
  using Kind = RedisReply::Kind;
  if (reply.kind == Kind::Error)
    return {reply.text.starts_with("WRONGTYPE") ? Flaw::Invalid : Flaw::Unreachable};
  const bool is_hash = reply.elements.size() == 2;
  const RedisReply& value = is_hash ? reply.elements[0] : reply;
  if (value.kind == Kind::Nil) return {Flaw::Absent};

  Fetched fetched{.found = {value.text}};
  std::string updated = is_hash ? reply.elements[1].text : "";
  if (!is_hash && value.text.starts_with('{')) {
    thread_local JsonDocument document;
    try {
      const JsonValue& object = document.parse(value.text);
      const JsonValue& inner = object.require("value", "it");
      if (inner.is(JsonValue::Kind::Object) || inner.is(JsonValue::Kind::Array))
        return {Flaw::Invalid};
      fetched.found.text = inner.text();
      if (const JsonValue* time = object.find(lookup.time_field)) updated = time->text();
    } catch (const Error&) {
      return {Flaw::Invalid};
    }
  }
  if (updated.empty()) return fetched;
  fetched.found.updated = parse_time(updated);
  return fetched.found.updated ? fetched : Fetched{Flaw::Invalid};
}

std::string RedisLookups::fetch(std::span<const Lookup> lookups, std::optional<int64_t> limit,
                                TimePoint deadline, Frame& frame) {
  struct Miss {
    const Lookup& lookup;
    std::string name;
    std::optional<Fetched> cached;
  };
  int64_t now = wall_time();
  std::vector<Miss> misses;
  std::vector<RedisCommand> commands;
  std::string key;
  for (const Lookup& lookup : lookups) {
    if (!lookup.is_in_redis()) continue;
    if (!lookup.redis_key(frame, key)) {
      lookup.go_without(Flaw::Absent, frame);
      continue;
    }
    std::string name = fmt::format("{}\n{}\n{}", lookup.field, lookup.time_field, key);
    std::optional<Fetched> cached = lookup.cache_time > 0 ? cache_.find(name) : std::nullopt;
    if (cached && lookup.may_reuse(*cached, now, limit)) {
      ++counts_.hits;
      lookup.settle(*cached, now, limit, frame);
      continue;
    }
    ++counts_.misses;
    misses.push_back({lookup, std::move(name), std::move(cached)});
    commands.push_back(lookup.field.empty()
                           ? RedisCommand{"GET", key}
                           : RedisCommand{"HMGET", key, lookup.field, lookup.time_field});
  }
  if (misses.empty()) return {};

  std::string problem;
  std::vector<RedisReply> replies;
  try {
    if (redis_ != nullptr) replies = redis_->call(commands, deadline);
  } catch (const Error& error) {
    problem = error.what();
  }
  now = wall_time();
  for (size_t i = 0; i < misses.size(); ++i) {
    const auto& [lookup, name, cached] = misses[i];
    Fetched fetched = replies.empty() ? Fetched{Flaw::Unreachable} : read_reply(lookup, replies[i]);
    fetched.time = now;
    if (fetched.flaw != Flaw::Unreachable) {
      if (lookup.cache_time > 0) cache_.store(name, fetched, fetched.found.text.size());
    } else {
      if (!replies.empty())
        problem = fmt::format("Redis at {}: {}", redis_->name(), replies[i].text);
      if (cached && lookup.may_stand_in(*cached, now, limit)) fetched = *cached;
    }
    lookup.settle(fetched, now, limit, frame);
  }
  counts_.failures += problem.empty() ? 0 : 1;
  return problem;
}

}  // namespace tael::decision
