#include "decision/state/redis_ids.h"

#include <zlib.h>

#include "base/error.h"
#include "base/hash.h"
#include "decision/state/redis_keys.h"
#include "json/writer.h"

namespace tael::decision {
namespace {

// ARGV: what the id is expected to be, what it becomes, and its life or 0. If it is something else,
// that is returned.
const RedisScript kSwapId(R"(
local held = redis.call('GETRANGE', KEYS[1], 0, -1)
if held ~= ARGV[1] then return held end
if ARGV[2] == '' then
  redis.call('DEL', KEYS[1])
elseif ARGV[3] == '0' then
  redis.call('SET', KEYS[1], ARGV[2], 'KEEPTTL')
else
  redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3])
end
return 1
)");

// ARGV: how the id is expected to begin, and what it becomes.
const RedisScript kShrinkId(R"(
if redis.call('GETRANGE', KEYS[1], 0, #ARGV[1] - 1) ~= ARGV[1] then return 0 end
return redis.call('SET', KEYS[1], ARGV[2], 'KEEPTTL')
)");

enum IdFlag : unsigned { kHasDecision = 4, kHasEvent = 8 };  // The stage is in the bits below.

// Deflate with no header, and tables as small as an answer needs.
constexpr int kWindowBits = -13;
constexpr int kMemoryLevel = 3;

const Bytef* zlib_bytes(std::string_view text) {
  return reinterpret_cast<const Bytef*>(text.data());
}

void point_at(z_stream& stream, std::string_view input, std::string& output) {
  stream.next_in = const_cast<Bytef*>(zlib_bytes(input));
  stream.avail_in = input.size();
  stream.next_out = reinterpret_cast<Bytef*>(output.data());
  stream.avail_out = output.size();
}

std::string deflate_with(std::string_view phrases, std::string_view text) {
  z_stream stream{};
  if (deflateInit2(&stream, 6, Z_DEFLATED, kWindowBits, kMemoryLevel, Z_DEFAULT_STRATEGY) != Z_OK)
    throw std::bad_alloc();
  std::string small(deflateBound(&stream, text.size()), '\0');
  point_at(stream, text, small);
  deflateSetDictionary(&stream, zlib_bytes(phrases), phrases.size());
  deflate(&stream, Z_FINISH);
  small.resize(stream.total_out);
  deflateEnd(&stream);
  return small;
}

std::string inflate_with(std::string_view phrases, std::string_view small, size_t size) {
  std::string text(size, '\0');
  z_stream stream{};
  if (inflateInit2(&stream, kWindowBits) != Z_OK) throw std::bad_alloc();
  point_at(stream, small, text);
  inflateSetDictionary(&stream, zlib_bytes(phrases), phrases.size());
  const int result = inflate(&stream, Z_FINISH);
  inflateEnd(&stream);
  check_model(result == Z_STREAM_END, "an answer in Redis is damaged");
  return text;
}

Entry unpack_record(std::string_view packed, const Operation& operation) {
  Unpacker record(packed);
  Entry entry = operation.entry(EntryKind::Decision, {}, {}, record.integer());
  entry.time = record.integer();
  entry.version = record.text();
  entry.body = record.text();
  entry.events = record.text();
  return entry;
}

}  // namespace

std::string pack_record(const Entry& entry) {
  std::string packed;
  Packer(packed)
      .integer(entry.answer_size)
      .integer(entry.time)
      .text(entry.version)
      .text(entry.body)
      .text(entry.events);
  return packed;
}

std::string HeldId::pack() const {
  std::string bytes;
  if (!decision && !event) return bytes;
  Packer packer(bytes);
  packer.count(static_cast<unsigned>(stage) | (decision ? kHasDecision : 0U) |
               (event ? kHasEvent : 0U));
  for (const std::optional<Holder>* holder : {&decision, &event}) {
    if (!*holder) continue;
    const auto& [time, arrival, request, customer] = **holder;
    packer.integer(time).integer(arrival - time).text(request).text(customer);
  }
  packer.count(claimants.size());
  for (const uint64_t claimant : claimants) packer.word(claimant);
  return bytes + payload;
}

HeldId HeldId::unpack(std::string_view bytes) {
  HeldId id;
  if (bytes.empty()) return id;
  Unpacker unpacker(bytes);
  const uint64_t flags = unpacker.count();
  id.stage = static_cast<Stage>(flags % kHasDecision);
  const auto take_holder = [&] {
    const int64_t time = unpacker.integer();
    return Holder{time, time + unpacker.integer(), std::string(unpacker.text()),
                  std::string(unpacker.text())};
  };
  if (flags & kHasDecision) id.decision = take_holder();
  if (flags & kHasEvent) id.event = take_holder();
  for (uint64_t left = unpacker.count(); left > 0; --left) id.claimants.push_back(unpacker.word());
  id.payload = unpacker.rest();
  return id;
}

IdHolders HeldId::holders() const {
  IdHolders found{.is_answered = is_answered()};
  if (decision) found.decision = decision->as_id_holder();
  if (event) found.event = event->as_id_holder();
  return found;
}

std::vector<RedisReply> RedisIds::update(std::span<Update> updates,
                                         FunctionRef<void(size_t, HeldId&)> change,
                                         TimePoint deadline, std::vector<RedisCommand> also) {
  struct Try {
    size_t index = 0;
    bool is_read = false;  // What it holds is no guess.
    bool must_read = false;
    std::string proposed;
  };
  std::vector<Try> tries(updates.size());
  for (size_t i = 0; i < tries.size(); ++i) tries[i].index = i;
  const auto propose = [&](Try& each) -> std::optional<RedisCommand> {
    const auto& [event_key, held] = updates[each.index];
    const std::string name = redis_keys::id(event_key);
    if (each.must_read) return RedisCommand{"GET", name};
    HeldId id = HeldId::unpack(held);
    change(each.index, id);
    each.proposed = id.pack();
    if (each.proposed == held) {
      each.must_read = true;
      return each.is_read ? std::nullopt : std::optional(RedisCommand{"GET", name});
    }
    const std::string life = std::to_string(id.keep_for == 0 ? 0 : id.keep_for / 1000 + 1);
    if (held.empty()) return RedisCommand{"SET", name, each.proposed, "NX", "PX", life};
    return kSwapId.command(name, {held, each.proposed, life});
  };
  // True once Redis has what was proposed, as it may from a command that was sent twice.
  const auto settle = [&](Try& each, RedisReply& reply) {
    redis_.check(reply);
    std::string& held = updates[each.index].held;
    const bool was_set = !each.must_read && held.empty();
    each.must_read = was_set && reply.kind == RedisReply::Kind::Nil;
    if (each.must_read) return false;
    each.is_read = true;
    held =
        was_set || reply.kind == RedisReply::Kind::Integer ? each.proposed : std::move(reply.text);
    return held == each.proposed;
  };

  std::vector<RedisReply> other_replies;
  while (!tries.empty() || !also.empty()) {
    std::vector<RedisCommand> commands = std::exchange(also, {});
    const size_t others = commands.size();
    std::vector<Try> sent;
    for (Try& each : std::exchange(tries, {})) {
      if (std::optional<RedisCommand> command = propose(each)) {
        commands.push_back(std::move(*command));
        sent.push_back(std::move(each));
      }
    }
    std::vector<RedisReply> replies = redis_.call(commands, deadline);
    std::move(replies.begin(), replies.begin() + others, std::back_inserter(other_replies));
    for (size_t i = 0; i < sent.size(); ++i) {
      if (!settle(sent[i], replies[others + i])) tries.push_back(std::move(sent[i]));
    }
  }
  return other_replies;
}

HeldId RedisIds::read(std::string_view event_key, TimePoint deadline) {
  return HeldId::unpack(redis_.call_one({"GET", redis_keys::id(event_key)}, deadline).text);
}

std::string RedisIds::phrases_for(uint64_t digest, TimePoint deadline) {
  std::unique_lock lock(mutex_);
  if (const auto known = phrases_.find(digest); known != phrases_.end()) return known->second;
  lock.unlock();
  std::string phrases = redis_.call_one({"GET", redis_keys::phrases(digest)}, deadline).text;
  if (checksum(phrases) != digest)
    fail(ErrorCode::Unavailable, "Redis at {} lacks the phrases of an answer", redis_.name());
  lock.lock();
  return phrases_[digest] = std::move(phrases);
}

Entry RedisIds::entry_in(const HeldId& id, const Operation& operation, TimePoint deadline) {
  Entry entry;
  if (id.stage == HeldId::Stage::Decided) {
    entry = unpack_record(id.payload, operation);
  } else {
    const std::string opened = vault_.open(id.payload);
    Unpacker small(opened);
    const std::string phrases = phrases_for(small.word(), deadline);
    const uint64_t size = small.count();
    const std::string text = inflate_with(phrases, small.rest(), size);
    Unpacker parts(text);
    entry = operation.entry(EntryKind::Decision, std::string(parts.text()), {});
    entry.time = id.decision->time + parts.integer();
    std::string body(parts.text());
    entry.answer_size = std::ssize(body);
    JsonWriter(body += ",\"tenant\":").value(parts.text());
    entry.body = vault_.seal(body + '}');
  }
  entry.customer = id.decision->customer;
  return entry;
}

std::string RedisIds::shrink(const Entry& entry, int64_t held_time, const std::string& phrases) {
  const uint64_t digest = checksum(phrases);
  std::unique_lock lock(mutex_);
  if (!stored_phrases_.contains(digest)) {
    lock.unlock();
    redis_.call_one({"SET", redis_keys::phrases(digest), phrases});
    lock.lock();
    stored_phrases_.insert(digest);
    phrases_[digest] = phrases;
  }
  lock.unlock();
  std::string text;
  Packer(text)
      .text(entry.version)
      .integer(entry.time - held_time)
      .text(vault_.open(entry.body).substr(0, entry.answer_size))
      .text(entry.tenant);
  std::string small;
  Packer(small).word(digest).count(text.size());
  return vault_.seal(small + deflate_with(phrases, text));
}

RedisCommand RedisIds::shrinking(std::string_view event_key, HeldId decided,
                                 const std::string& tenant, const std::string& phrases) {
  const Entry entry = unpack_record(std::exchange(decided.payload, {}), {.tenant = tenant});
  const std::string beginning = decided.pack();
  decided.stage = HeldId::Stage::Recorded;
  decided.payload = shrink(entry, decided.decision->time, phrases);
  return kShrinkId.command(redis_keys::id(event_key), {beginning, decided.pack()});
}

void RedisIds::restore_phrases() {
  std::vector<RedisCommand> commands;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [digest, text] : phrases_)
      commands.push_back({"SET", redis_keys::phrases(digest), text});
  }
  redis_.call_all(commands);
}

}  // namespace tael::decision
