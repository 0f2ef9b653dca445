#include "decision/state/redis_entities.h"

#include <algorithm>
#include <deque>
#include <thread>
#include <unordered_map>

#include <lz4.h>

#include "base/error.h"
#include "base/hash.h"
#include "decision/features/wall_clock.h"
#include "decision/log/stored_timelines.h"
#include "decision/state/redis_keys.h"

namespace tael::decision {
namespace {

// The fields of an entity's hash begin with these.
constexpr char kVersionField = 'v';
constexpr char kHeadsField = 'h';
constexpr char kTailField = 't';  // Then a checksum of the field's value.

// For a reading alone. A Redis that is full refuses any transaction, and an erasure must still
// read.
const RedisScript kReadEntity("return {redis.call('HGETALL', KEYS[1]), redis.call('TIME')[1]}");

// ARGV: a field of the tail, its value, and the least life of the hash. It returns the time. The
// hash is read before it in a transaction, which costs Redis less than taking that through Lua.
const RedisScript kAddToTail(std::string(kLuaKeep) + R"(
redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
keep(KEYS[1], ARGV[3])
return redis.call('TIME')[1]
)");

// A busy key's index of values is a sorted set in the order of its members' bytes. Each event is
// 'v', its value's token, its time and its id. Each value is also 'l', the latest time that it was
// seen, and its token. All of those parts have eight bytes.
//
// ARGV: the version that the entity must have, a field of its tail that it must still have or
// nothing, and then steps. Each is its number of arguments, a command or one of the functions
// below, the number of its key, and the arguments.
const RedisScript kSaveEntity(std::string(kLuaKeep) + R"(
if (redis.call('HGET', KEYS[1], 'v') or '') ~= ARGV[1] then return 0 end
if ARGV[2] ~= '' and redis.call('HEXISTS', KEYS[1], ARGV[2]) == 0 then return 0 end
local function events_of(token) return '[v' .. token, '(v' .. token .. string.rep('\255', 17) end
local function last_seen(key, token)
  local first, last = events_of(token)
  local found = redis.call('ZREVRANGEBYLEX', key, last, first, 'LIMIT', 0, 1)[1]
  return found and 'l' .. found:sub(10, 17) .. token
end
local function forget_some(key, first, last)
  local count = redis.call('ZLEXCOUNT', key, first, last)
  if count == 0 then return true end
  local rank = redis.call('ZLEXCOUNT', key, '-', '(' .. first:sub(2))
  redis.call('ZREMRANGEBYRANK', key, rank, rank + math.min(count, 64) - 1)
  return count <= 64
end
local steps = {keep = keep}
function steps.index(key, event, adds, lost_until)
  local token = event:sub(2, 9)
  local before = last_seen(key, token)
  if adds == '' then redis.call('ZREM', key, event) else redis.call('ZADD', key, 0, event) end
  if before and lost_until then forget_some(key, '[v' .. token, '(v' .. token .. lost_until) end
  local after = last_seen(key, token)
  if before == after then return end
  if before then redis.call('ZREM', key, before) end
  if after then redis.call('ZADD', key, 0, after) end
end
function steps.forget(key, lost_until)
  for _, old in ipairs(redis.call('ZRANGEBYLEX', key, '[l', '(l' .. lost_until, 'LIMIT', 0, 32)) do
    if not forget_some(key, events_of(old:sub(10))) then return end
    redis.call('ZREM', key, old)
  end
end
local at = 3
while ARGV[at] do
  local last, name, key = at + 2 + ARGV[at], ARGV[at + 1], KEYS[tonumber(ARGV[at + 2])]
  if steps[name] then
    steps[name](key, unpack(ARGV, at + 3, last))
  else
    redis.call(name, key, unpack(ARGV, at + 3, last))
  end
  at = last + 1
end
return 1
)");

// ARGV: the first time, the time after the last, where to go on from or nothing, and the tokens to
// leave out. It returns a part of the count, and where to go on from if there is more.
const RedisScript kCountValues(R"(
local key, first, after, count = KEYS[1], ARGV[1], ARGV[2], 0
local function was_seen(token)
  return #redis.call('ZRANGEBYLEX', key, '[v' .. token .. first, '(v' .. token .. after, 'LIMIT', 0, 1)
end
if ARGV[3] == '' then
  count = redis.call('ZLEXCOUNT', key, '[l' .. first, '(l' .. after)
  for i = 4, #ARGV do count = count - was_seen(ARGV[i]) end
end
local from = ARGV[3] == '' and '[l' .. after or '(' .. ARGV[3]
local later = redis.call('ZRANGEBYLEX', key, from, '(m', 'LIMIT', 0, 256)
for _, seen in ipairs(later) do count = count + was_seen(seen:sub(10)) end
return {count, later[256] or ''}
)");

// Eight bytes that sort as the times do.
std::string sortable(int64_t time) {
  return std::string(Packed(static_cast<int64_t>(__builtin_bswap64(time ^ INT64_MIN))));
}

std::string page_name(std::string_view key, int64_t number) {
  return redis_keys::entity(entity_in_key(key),
                            fmt::format("{}:{:x}", to_hex(key.substr(kKeyDigestBytes)), number));
}

std::string index_name(std::string_view key) { return page_name(key, 0); }

// For what expires at a second. A minute more, so that nothing goes while a reader still counts it.
std::string life_until(int64_t expires, int64_t now) {
  return std::to_string(1000 * (std::max<int64_t>(expires - now, 0) + 60));
}

std::string pack_tail(std::span<const KeyedEvent> events) {
  std::string bytes;
  Packer packer(bytes);
  const Event& first = events[0].event;
  packer.integer(first.time).word(first.id).integer(first.arrival - first.time);
  for (const auto& [key, event] : events) {
    packer.text(std::string_view(key).substr(kKeyDigestBytes)).number(event.value).text(event.text);
    packer.integer(event.expires - event.time / 1'000'000);
  }
  return bytes;
}

// An entity's timelines mostly have the same events, so their heads shrink well together.
std::string compress_heads(const std::string& heads) {
  const int size = static_cast<int>(heads.size());
  std::string bytes;
  Packer(bytes).count(size);
  const size_t start = bytes.size();
  bytes.resize(start + LZ4_compressBound(size));
  bytes.resize(start +
               LZ4_compress_default(heads.data(), &bytes[start], size, LZ4_compressBound(size)));
  return bytes;
}

std::string expand_heads(std::string_view bytes) {
  Unpacker unpacker(bytes);
  const uint64_t size = unpacker.count();
  check_model(size <= LZ4_MAX_INPUT_SIZE, "a window in Redis is damaged");
  std::string heads(size, '\0');
  const int expanded =
      LZ4_decompress_safe(unpacker.rest().data(), heads.data(),
                          static_cast<int>(unpacker.rest().size()), static_cast<int>(size));
  check_model(expanded == std::ssize(heads), "a window in Redis is damaged");
  return heads;
}

// The keys and the arguments of kSaveEntity.
class SaveSteps {
 public:
  SaveSteps(std::string entity, std::string version, std::string tail_field)
      : keys_{std::move(entity)}, arguments_{std::move(version), std::move(tail_field)} {}

  void add(std::string name, const std::string& key, RedisCommand arguments) {
    const size_t place = std::ranges::find(keys_, key) - keys_.begin();
    if (place == keys_.size()) keys_.push_back(key);
    arguments_.insert(arguments_.end(), {std::to_string(arguments.size()), std::move(name),
                                         std::to_string(place + 1)});
    std::ranges::move(arguments, std::back_inserter(arguments_));
  }

  void add_pages_and_values(const Vault& vault, const std::string& key,
                            const TimelineChanges& changes, int64_t now) {
    const std::string retired_life =
        std::to_string(std::chrono::milliseconds(RedisEntities::kLifeOfRetiredPage).count());
    for (const int64_t number : changes.retired)
      add("PEXPIRE", page_name(key, number), {retired_life});
    for (const auto& [number, expires, bytes] : changes.written)
      add("SET", page_name(key, number), {vault.seal(bytes, key), "PX", life_until(expires, now)});
    if (changes.indexed.empty() && changes.unindexed.empty()) return;

    const std::string index = index_name(key);
    const bool has_lost = changes.lost_until != INT64_MIN;
    for (const std::vector<Event>* events : {&changes.unindexed, &changes.indexed}) {
      for (const Event& event : *events) {
        std::string member = 'v' + std::string(Packed(value_token(vault, key, event.value)));
        member.append(sortable(event.time)).append(Packed(static_cast<int64_t>(event.id)));
        RedisCommand arguments{std::move(member), events == &changes.indexed ? "adds" : ""};
        if (has_lost) arguments.push_back(sortable(changes.lost_until));
        add("index", index, std::move(arguments));
      }
    }
    if (has_lost) add("forget", index, {sortable(changes.lost_until)});
    add("keep", index, {life_until(changes.head.expires, now)});
  }

  RedisCommand command() && { return kSaveEntity.command(keys_, std::move(arguments_)); }

 private:
  std::vector<std::string> keys_;
  RedisCommand arguments_;
};

}  // namespace

Entity::Entity(RedisEntities& entities, std::string digest, RedisReply reply, TimePoint deadline)
    : entities_(entities), digest_(std::move(digest)), deadline_(deadline) {
  entities.redis_.check(reply);
  std::vector<RedisReply>& parts = reply.elements.at(0).elements;
  second_ = std::stoll(reply.elements.at(1).text);
  entities.note_time(second_);
  constexpr size_t kUsualWindowsOfEvent = 8;
  tail_.reserve(parts.size() / 2 * kUsualWindowsOfEvent);
  for (size_t i = 0; i + 1 < parts.size(); i += 2) {
    std::string& field = parts[i].text;
    std::string& value = parts[i + 1].text;
    if (field[0] == kVersionField) {
      version_ = std::move(value);
    } else if (field[0] == kHeadsField) {
      take_heads(value);
    } else if (field[0] == kTailField) {
      take_tail(value);
      tail_fields_.push_back(std::move(field));
    }
  }
  // Of two with one id, the first to arrive gives the value.
  std::ranges::stable_sort(tail_, {}, [](const auto& each) { return each.second.arrival; });
}

void Entity::take_heads(std::string_view sealed) {
  for (Unpacker heads(opened_.emplace_back(expand_heads(entities_.vault_.open(sealed))));
       !heads.is_done();) {
    const std::string_view key = heads.text();
    heads_[key] = heads.text();
  }
}

void Entity::take_tail(std::string_view sealed) {
  Unpacker unpacker(opened_.emplace_back(entities_.vault_.open(sealed)));
  Event event{unpacker.integer(), unpacker.word()};
  event.arrival = event.time + unpacker.integer();
  while (!unpacker.is_done()) {
    const std::string_view key = unpacker.text();
    event.value = unpacker.number();
    event.text = unpacker.text();
    event.expires = event.time / 1'000'000 + unpacker.integer();
    tail_.emplace_back(key, event);
  }
}

std::set<std::string> Entity::keys() const {
  std::set<std::string> keys;
  for (const auto& [key, head] : heads_) keys.insert(digest_ + std::string(key));
  for (const auto& [key, timeline] : timelines_) keys.insert(key);
  for (const auto& [key, event] : tail_) keys.insert(digest_ + std::string(key));
  return keys;
}

Timeline& Entity::timeline(const std::string& key) {
  if (const auto known = timelines_.find(key); known != timelines_.end()) return known->second;
  const std::string_view within = std::string_view(key).substr(kKeyDigestBytes);
  const auto head = heads_.find(within);
  Timeline timeline(key, *this, head == heads_.end() ? "" : head->second);
  timeline.expire(second_);
  for (const auto& [its_key, event] : tail_) {
    if (its_key == within) timeline.add(event);
  }
  return timelines_[key] = std::move(timeline);
}

bool Entity::is_due_to_be_saved() const {
  constexpr size_t kLongestTail = 10;
  return tail_fields_.size() >= kLongestTail ||
         std::ranges::any_of(timelines_,
                             [](const auto& each) { return each.second.pages_opened() > 0; });
}

RedisCommand Entity::saving(bool removes) {
  constexpr size_t kMostArguments = 1000;  // Lua's stack has a limit.
  const Vault& vault = entities_.vault_;
  const std::string name = redis_keys::entity(digest_);
  // An entity that is emptied loses its version, so that alone might come again.
  SaveSteps steps(name, version_, tail_fields_.empty() ? "" : tail_fields_[0]);
  // A Redis that is full refuses a script only if its first write needs memory.
  if (removes) steps.add("HDEL", name, {{kVersionField}});
  std::string heads;
  std::vector<std::string> gone = std::move(tail_fields_);
  int64_t expires = 0;
  for (const std::string& key : keys()) {
    Timeline& events = timeline(key);
    const bool has_changed = removes || events.events_added() + events.pages_opened() > 0;
    const TimelineChanges changes = has_changed ? events.save() : TimelineChanges();
    steps.add_pages_and_values(vault, key, changes, second_);
    expires = std::max(expires, changes.head.expires);
    const std::string_view within = std::string_view(key).substr(kKeyDigestBytes);
    if (!events.is_empty())
      Packer(heads).text(within).text(has_changed ? changes.head.bytes : heads_.at(within));
  }
  if (heads.empty()) {
    gone.insert(gone.end(), {{kVersionField}, {kHeadsField}});
  } else {
    steps.add("HSET", name,
              {{kVersionField},
               random_bytes(8),
               {kHeadsField},
               vault.seal(compress_heads(heads), digest_)});
  }
  for (std::span<const std::string> rest = gone; !rest.empty();) {
    const auto some = rest.first(std::min(rest.size(), kMostArguments));
    steps.add("HDEL", name, {some.begin(), some.end()});
    rest = rest.subspan(some.size());
  }
  steps.add("keep", name, {life_until(expires, second_)});
  return std::move(steps).command();
}

std::optional<std::string> Entity::page(std::string_view key, int64_t number) {
  const RedisReply reply = entities_.redis_.call_one({"GET", page_name(key, number)}, deadline_);
  if (reply.kind == RedisReply::Kind::Nil) return std::nullopt;
  return entities_.vault_.open(reply.text);
}

int64_t Entity::count_values(std::string_view key, TimeSpan span, std::span<const double> except) {
  RedisCommand arguments{sortable(span.first), sortable(span.last + 1), ""};
  for (const double value : except)
    arguments.emplace_back(Packed(value_token(entities_.vault_, key, value)));
  int64_t count = 0;
  do {
    const RedisReply part =
        entities_.redis_.call_one(kCountValues.command(index_name(key), arguments), deadline_);
    count += part.elements.at(0).integer;
    arguments[2] = part.elements.at(1).text;
  } while (!arguments[2].empty());
  return count;
}

bool Entity::has_value(std::string_view key, TimeSpan span, double value,
                       std::span<const Position> except) {
  const std::string events = 'v' + std::string(Packed(value_token(entities_.vault_, key, value)));
  const RedisReply found = entities_.redis_.call_one(
      {"ZRANGEBYLEX", index_name(key), '[' + events + sortable(span.first),
       '(' + events + sortable(span.last + 1), "LIMIT", "0", std::to_string(except.size() + 1)},
      deadline_);
  return std::ranges::any_of(found.elements, [&](const RedisReply& member) {
    return std::ranges::none_of(except, [&](const Position& position) {
      return member.text.ends_with(sortable(position.first).append(Packed(position.second)));
    });
  });
}

RedisCommand RedisEntities::reading(std::string_view digest,
                                    std::span<const KeyedEvent> events) const {
  const std::string name = redis_keys::entity(digest);
  if (events.empty()) return kReadEntity.command(name, {});
  std::string sealed = vault_.seal(pack_tail(events), digest);
  std::string field = kTailField + std::string(Packed(static_cast<int64_t>(checksum(sealed))));
  int64_t expires = 0;
  for (const KeyedEvent& each : events) expires = std::max(expires, each.event.expires);
  return in_transaction({"HGETALL", name},
                        kAddToTail.command(name, {std::move(field), std::move(sealed),
                                                  life_until(expires, wall_time() / 1'000'000)}));
}

void RedisEntities::note_time(int64_t second) {
  // A second's difference may be only where the two readings fell.
  const int64_t behind = second - wall_time() / 1'000'000;
  seconds_behind_ = behind > 1 ? behind : 0;
}

namespace {

// Removes the events that have the id of one at these positions, and nearly its time. It reads each
// stretch of time once, however many of the positions lie there.
void remove_copies(Timeline& timeline, std::vector<Position> positions, int64_t leeway) {
  std::ranges::sort(positions);
  std::vector<TimeSpan> stretches;
  std::unordered_map<uint64_t, int64_t> times;  // By id.
  for (const auto& [time, id] : positions) {
    times[id] = time;
    if (stretches.empty() || stretches.back().last < time - leeway)
      stretches.push_back({time - leeway});
    stretches.back().last = time + leeway;
  }
  std::vector<Position> copies;
  for (const TimeSpan& stretch : stretches) {
    timeline.scan({stretch.first, 0}, [&](const Event& event) {
      const auto own = times.find(event.id);
      if (own != times.end() && own->second != event.time &&
          std::abs(own->second - event.time) <= leeway)
        copies.push_back(event.position());
      return event.time <= stretch.last;
    });
  }
  for (const Position& copy : copies) timeline.remove(copy);
}

// One round's part of a change.
struct ChangeStep {
  static constexpr size_t kMostEvents = 512;

  // Returns how many events it removed.
  int64_t apply(Entity& entity, int64_t leeway, RedisEntities::Changed& changed) const {
    std::map<Timeline*, std::vector<Position>> new_positions;
    for (const auto& [key, event] : std::span(change.additions).subspan(added, additions())) {
      Timeline& timeline = entity.timeline(key);
      if (leeway > 0 && timeline.find(event.position()) == nullptr)
        new_positions[&timeline].push_back(event.position());
      timeline.add(event);
    }
    for (auto& [timeline, positions] : new_positions)
      remove_copies(*timeline, std::move(positions), leeway);
    int64_t count = 0;
    for (const std::string& key : removals() == 0 ? std::set<std::string>() : entity.keys()) {
      Timeline& timeline = entity.timeline(key);
      changed.met_pages |= timeline.has_had_pages();
      for (const auto& [position, arrival] :
           std::span(change.removals).subspan(removed, removals())) {
        const Event* event = timeline.find(position);
        if (event != nullptr && (!arrival || (event->arrival == arrival && !event->came_twice)))
          count += timeline.remove(position) ? 1 : 0;
      }
    }
    return count;
  }

  size_t additions() const { return std::min(change.additions.size() - added, kMostEvents); }
  size_t removals() const { return std::min(change.removals.size() - removed, kMostEvents / 8); }

  std::string digest;
  RedisEntities::Change change;
  size_t added = 0;
  size_t removed = 0;
  int64_t removing = 0;
  int failures = 0;
};

}  // namespace

RedisEntities::Changed RedisEntities::change(Changes changes, TimePoint deadline, int64_t leeway) {
  constexpr size_t kEntitiesAtOnce = 128;
  constexpr int kMostFailures = 200;
  std::deque<ChangeStep> waiting;
  for (auto& [digest, change] : changes) waiting.push_back({digest, std::move(change)});
  Changed changed;
  // A save fails if another came first, and for as long as the entity's slot is moving.
  const auto try_again = [&](ChangeStep& step) {
    if (++step.failures == kMostFailures || Clock::now() > deadline)
      fail(ErrorCode::Unavailable, "Redis at {}: a window could not be changed", redis_.name());
    if (step.failures > 4)
      std::this_thread::sleep_for(std::chrono::milliseconds(step.failures / 4));
    waiting.push_back(std::move(step));
  };
  const auto go_on = [&](ChangeStep& step) {
    changed.removed += step.removing;
    step.added += step.additions();
    step.removed += step.removals();
    step.failures = 0;
    if (step.additions() + step.removals() > 0) waiting.push_back(std::move(step));
  };
  while (!waiting.empty()) {
    std::vector<RedisCommand> commands;
    for (size_t i = 0; i < std::min(waiting.size(), kEntitiesAtOnce); ++i)
      commands.push_back(reading(waiting[i].digest));
    std::vector<ChangeStep> saved;
    for (RedisReply& reply : redis_.call(std::exchange(commands, {}), deadline)) {
      ChangeStep step = std::move(waiting.front());
      waiting.pop_front();
      try {
        Entity entity(*this, step.digest, std::move(reply), deadline);
        step.removing = step.apply(entity, leeway, changed);
        if (step.additions() == 0 && step.removing == 0) {
          go_on(step);
          continue;
        }
        commands.push_back(entity.saving(step.additions() == 0));
        saved.push_back(std::move(step));
      } catch (const PageGone&) {
        try_again(step);
      }
    }
    const std::vector<RedisReply> replies = redis_.call(commands, deadline);
    for (size_t i = 0; i < saved.size(); ++i) {
      if (!replies[i].text.starts_with("TRYAGAIN")) redis_.check(replies[i]);
      if (replies[i].integer == 1)
        go_on(saved[i]);
      else
        try_again(saved[i]);
    }
  }
  return changed;
}

void add_to_changes(std::vector<KeyedEvent> events, RedisEntities::Changes& changes) {
  for (KeyedEvent& each : events)
    changes[std::string(entity_in_key(each.key))].additions.push_back(std::move(each));
}

}  // namespace tael::decision
