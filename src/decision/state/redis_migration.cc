// The format of shared state, and the way from format 1, in which all of a decision's keys had one
// slot and a window was a sorted set of its events.
//
// Each piece is first added to the new keys, where it counts once however often that is done, and
// then deleted. So a migration that is cut off goes on at the next start, and several processes may
// run one at once.

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "decision/features/wall_clock.h"
#include "decision/state/redis_keys.h"
#include "decision/state/redis_store.h"

namespace tael::decision {
namespace {

constexpr std::string_view kMigrating = " migrating";

// The digest at the end of a name of format 1.
std::string digest_in_name(const std::string& name) {
  return from_hex(name.substr(name.rfind(':') + 1)).value_or("");
}

std::string record_of_format_1(std::string_view packed) {
  Unpacker record(packed);
  Entry entry;
  entry.answer_size = static_cast<int64_t>(record.word());
  entry.time = static_cast<int64_t>(record.word());
  entry.version = record.take(record.word());
  entry.body = record.rest();
  return pack_record(entry);
}

}  // namespace

void RedisStore::check_format() {
  const std::string ours = fmt::format("{} {}", kFeatureStateFormat, vault_.fingerprint());
  const TimePoint deadline = Clock::now() + std::chrono::seconds(10);
  // A Redis that is full refuses any SET, and must still be open to an erasure.
  if (redis_.call_one({"EXISTS", "tael:format"}, deadline).integer == 0)
    redis_.call_one({"SET", "tael:format", ours, "NX"}, deadline);
  const std::string theirs = redis_.call_one({"GET", "tael:format"}, deadline).text;
  if (std::atoi(theirs.c_str()) > kFeatureStateFormat) {
    fail(ErrorCode::Unsupported,
         "Redis at {} holds state of format {}, and this Tael reads up to {}", redis_.name(),
         std::atoi(theirs.c_str()), kFeatureStateFormat);
  }
  if (theirs == "1 " + vault_.fingerprint() || theirs == ours + std::string(kMigrating)) {
    redis_.call_one({"SET", "tael:format", ours + std::string(kMigrating)});
    migrate();
    redis_.call_one({"SET", "tael:migrated", std::to_string(wall_time()), "NX"});
    redis_.call_one({"SET", "tael:format", ours});
  } else if (theirs != ours) {
    fail(ErrorCode::InvalidArgument,
         "Redis at {} holds state under another key: give every replica the same --key-file, or "
         "none",
         redis_.name());
  }
  const std::string migrated = redis_.call_one({"GET", "tael:migrated"}).text;
  migrated_ = migrated.empty() ? INT64_MIN : std::stoll(migrated);
  entities_.note_time(std::stoll(redis_.call_one({"TIME"}).elements.at(0).text));
}

// It is the time at which Tael first used the database, and some random digits.
std::string RedisStore::identity() {
  const RedisCommand get{"GET", "tael:identity"};
  std::string identity = redis_.call_one(get).text;
  if (identity.empty()) {
    check_format();
    redis_.call_one(
        {"SET", get[1], fmt::format("{}-{}", wall_time(), to_hex(random_bytes(8))), "NX"});
    identity = redis_.call_one(get).text;
  }
  first_used_ = std::atoll(identity.c_str());
  return identity;
}

void RedisStore::migrate() {
  scan_keys(redis_, "tael:{*}:series", [&](std::span<const std::string> names) {
    for (const std::string& name : names) migrate_series(name);
  });
  for (const char* pattern : {"tael:{*}:id:*", "tael:{*}:event:*"})
    scan_keys(redis_, pattern, [&](std::span<const std::string> names) { migrate_ids(names); });
  scan_keys(redis_, "tael:{*}:key:*", [&](std::span<const std::string> names) {
    migrate_events({names.begin(), names.end()});
  });
}

// A string takes the hash's place. A replica of an earlier release that is still running then fails
// to claim an id, and so cannot answer from windows that are being emptied.
void RedisStore::migrate_series(const std::string& name) {
  const size_t start = name.find('{') + 1;
  const std::string decision = name.substr(start, name.rfind('}') - start);
  const RedisCommand get{"HGETALL", name};
  const RedisReply since = std::move(redis_.call({&get, 1})[0]);
  if (since.text.starts_with("WRONGTYPE")) return;
  redis_.check(since);
  for (size_t i = 0; i + 1 < since.elements.size(); i += 2) {
    redis_.call_one(series_.completing(decision, std::stoll(since.elements[i].text),
                                       std::stoll(since.elements[i + 1].text)));
  }
  redis_.call_one({"SET", name, "moved"});
}

void RedisStore::migrate_ids(std::span<const std::string> names) {
  std::vector<RedisCommand> commands;
  std::vector<RedisIds::Update> updates;
  for (const std::string& name : names) {
    commands.push_back({"HMGET", name, "request", "time", "customer", "record", "evidence"});
    commands.push_back({"PTTL", name});
    updates.push_back({digest_in_name(name)});
  }
  const std::vector<RedisReply> replies =
      redis_.call_all(std::exchange(commands, {}), within_a_minute());
  const auto take = [&](size_t i, HeldId& id) {
    const std::vector<RedisReply>& fields = replies[2 * i].elements;
    const int64_t milliseconds = replies[2 * i + 1].integer;
    if (fields.at(0).kind == RedisReply::Kind::Nil || milliseconds <= 0) return;
    const HeldId::Holder holder{std::stoll(fields.at(1).text), 0, fields[0].text,
                                fields.at(2).text};
    const bool is_event = names[i].ends_with(":event:" + to_hex(updates[i].event_key));
    if (is_event ? id.event : id.decision) return;
    // An event joins a decision that came later, or at most moments before, and takes its life.
    if (!id.decision || !is_event) id.keep_for = 1000 * milliseconds;
    (is_event ? id.event : id.decision) = holder;
    Shared{updates[i].event_key, holder, wall_time() / 1'000'000 + milliseconds / 1000}.list(
        commands);
    if (is_event) return;
    const bool is_answered = fields.at(3).kind != RedisReply::Kind::Nil;
    id.stage = is_answered ? HeldId::Stage::Decided : HeldId::Stage::Claimed;
    id.payload = is_answered ? record_of_format_1(fields[3].text) : fields.at(4).text;
    if (!is_answered) id.claimants = {0};
  };
  std::vector<RedisCommand> deletions;
  for (const std::string& name : names) deletions.push_back({"UNLINK", name});
  // A first pass lists them, as one that is cut off after the second would not do so again.
  for (size_t i = 0; i < names.size(); ++i) {
    HeldId none;
    take(i, none);
  }
  redis_.call_all(std::exchange(commands, {}), within_a_minute());
  ids_.update(updates, take, within_a_minute());
  redis_.call_all(deletions, within_a_minute());
}

// A member is the event's time as a float64, its id, its customer and its sealed value.
void RedisStore::migrate_events(std::vector<std::string> names) {
  constexpr size_t kEventsAtOnce = 512;
  while (!names.empty()) {
    std::vector<RedisCommand> commands;
    for (const std::string& name : names) {
      commands.push_back({"ZRANGE", name, "0", std::to_string(kEventsAtOnce - 1)});
      commands.push_back({"PTTL", name});
    }
    const std::vector<RedisReply> replies = redis_.call_all(commands, within_a_minute());
    std::vector<Shared> all;
    std::vector<RedisCommand> deletions;
    std::vector<std::string> unfinished;
    for (size_t i = 0; i < names.size(); ++i) {
      const std::vector<RedisReply>& members = replies[2 * i].elements;
      if (members.empty()) continue;
      if (members.size() == kEventsAtOnce) unfinished.push_back(names[i]);
      const int64_t expires = wall_time() / 1'000'000 + entities_.seconds_behind() +
                              std::max<int64_t>(replies[2 * i + 1].integer, 0) / 1000 + 1;
      deletions.push_back({"ZREM", names[i]});
      for (const RedisReply& member : members) {
        Unpacker parts(member.text);
        Event event{static_cast<int64_t>(std::bit_cast<double>(parts.word())), parts.word()};
        const auto owner = static_cast<int64_t>(parts.word());
        event.value = std::bit_cast<double>(unpack(vault_.open(parts.rest())));
        event.expires = expires;
        all.push_back(
            {std::string(Packed(static_cast<int64_t>(event.id))),
             {.time = event.time, .customer = owner == 0 ? "" : std::string(Packed(owner))},
             0,
             {{digest_in_name(names[i]), event}}});
        deletions.back().push_back(member.text);
      }
    }
    merge(all, {}, within_a_minute());
    redis_.call_all(deletions, within_a_minute());
    names = std::move(unfinished);
  }
}

}  // namespace tael::decision
