// What is done to shared state apart from deciding: building series, checking, and erasing.

#include <algorithm>

#include "base/error.h"
#include "decision/state/redis_keys.h"
#include "decision/state/redis_scripts.h"
#include "decision/state/redis_store.h"

namespace tael::decision {
namespace {

std::string as_literal_pattern(std::string_view text) {
  std::string pattern;
  for (const char c : text) (pattern += '\\') += c;
  return pattern;
}

}  // namespace

std::vector<RedisReply> RedisStore::call_all(std::span<const RedisCommand> commands,
                                             TimePoint deadline) {
  std::vector<RedisReply> replies = redis_.call(commands, deadline);
  const auto error = std::ranges::find(replies, RedisReply::Kind::Error, &RedisReply::kind);
  if (error != replies.end())
    fail(ErrorCode::Unavailable, "Redis at {}: {}", redis_.name(), error->text);
  return replies;
}

void RedisStore::for_each_key(const std::string& pattern,
                              FunctionRef<RedisCommand(const std::string&)> make,
                              FunctionRef<void(const RedisReply&)> visit) {
  std::string cursor = "0";
  do {
    const RedisCommand scan[] = {{"SCAN", cursor, "MATCH", pattern, "COUNT", "500"}};
    const RedisReply page = std::move(call_all(scan)[0]);
    cursor = page.elements.at(0).text;
    std::vector<RedisCommand> commands;
    for (const RedisReply& name : page.elements.at(1).elements) commands.push_back(make(name.text));
    for (const RedisReply& reply : call_all(commands)) visit(reply);
  } while (cursor != "0");
}

void RedisStore::restore_events(std::span<const Operation> operations) {
  std::vector<RedisCommand> commands;
  for (const Operation& operation : operations)
    commands.push_back(command(scripts::kRestore, operation, {}));
  call_all(commands);
}

// One replica's log cannot say whose the other replicas' events are. So a series is handed to a
// tenant only if there was just the one, and only by the first replica to ask.
void RedisStore::copy_series(const SeriesCopy& copy) {
  if (copy.is_divided) return;
  const std::string handed_over = key_in(copy.decision, "handed over");
  const std::string series = std::to_string(copy.to);
  if (copy.is_to_tenant && redis_.call_one({"SISMEMBER", handed_over, series}).integer != 0) return;
  const std::string prefix = key_in(copy.decision, "key:");
  const auto copy_key = [&](const std::string& name) -> RedisCommand {
    const std::string key = from_hex(name.substr(prefix.size())).value_or("");
    return {"EVAL",
            std::string(scripts::kCopy),
            "2",
            name,
            prefix + to_hex(window_key(key, copy.mask, copy.to)),
            std::to_string(copy.longer_by / 1000)};
  };
  for_each_key(as_literal_pattern(prefix) + std::string(2 * kKeyDigestBytes, '?') +
                   to_hex(Packed(copy.from)),
               copy_key, [](const RedisReply&) {});
  if (copy.is_to_tenant) redis_.call_one({"SADD", handed_over, series});
}

void RedisStore::note_history(const LoadedHistory& history) {
  for (const int64_t series : history.series) {
    redis_.call_one({"EVAL", std::string(scripts::kCompleteFrom), "1",
                     key_in(history.decision, "series"), std::to_string(series),
                     std::to_string(history.span.first)});
  }
  redis_.call_one({"SADD", key_in(history.decision, "histories:", history.event_type),
                   std::string(Packed(history.span.first)).append(Packed(history.span.last))});
  if (log_ != nullptr) log_->note_history(history);
}

std::vector<TimeSpan> RedisStore::histories(const std::string& decision,
                                            const std::string& event_type) {
  std::vector<TimeSpan> spans;
  const RedisReply listed =
      redis_.call_one({"SMEMBERS", key_in(decision, "histories:", event_type)});
  for (const RedisReply& span : listed.elements)
    spans.push_back({unpack(span.text), unpack(span.text.substr(sizeof(int64_t)))});
  return spans;
}

void RedisStore::feed_only(const std::string& decision, std::span<const int64_t> series) {
  log_->feed_only(decision, series);
  std::string listed = " ";
  for (const int64_t each : series) listed += std::to_string(each) + ' ';
  const std::lock_guard lock(mutex_);
  fed_[decision] = std::move(listed);
}

std::string RedisStore::fed_by(const std::string& decision) const {
  const std::lock_guard lock(mutex_);
  const auto found = fed_.find(decision);
  return found == fed_.end() ? "" : found->second;
}

std::vector<std::string> RedisStore::risks() {
  const RedisCommand questions[] = {{"CONFIG", "GET", "appendonly"},
                                    {"CONFIG", "GET", "appendfsync"},
                                    {"CONFIG", "GET", "maxmemory"},
                                    {"CONFIG", "GET", "maxmemory-policy"}};
  std::vector<std::string> settings;
  for (const RedisReply& reply : redis_.call(questions)) {
    if (reply.elements.size() != 2)
      return {"it refuses CONFIG GET, so whether it may lose or evict writes is unknown"};
    settings.push_back(reply.elements[1].text);
  }
  std::vector<std::string> found;
  if (settings[0] != "yes" || settings[1] != "always")
    found.emplace_back(
        "it may lose writes in a crash: set 'appendonly yes' and 'appendfsync always'");
  if (settings[2] != "0" && settings[3] != "noeviction")
    found.emplace_back("it may evict ids and events: set 'maxmemory-policy noeviction'");
  return found;
}

int64_t RedisStore::erase(std::string_view customer, std::span<const int64_t> events_that_stay) {
  const std::string key = customer_key_of(vault_, customer);
  std::string staying;
  for (const int64_t id : events_that_stay) staying += to_hex(Packed(id)) + ' ';
  int64_t events = 0;
  for_each_key(
      "tael:{*",
      [&](const std::string& name) -> RedisCommand {
        return {"EVAL", std::string(scripts::kErase), "1", name, key, staying};
      },
      [&](const RedisReply& reply) { events += reply.integer; });
  return events;
}

}  // namespace tael::decision
