#include "decision/state/redis_store.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/hex.h"
#include "decision/features/frame.h"
#include "decision/state/redis_scripts.h"

namespace tael::decision {
namespace {

// The braces keep all of a decision's keys on one node, as a script needs.
std::string key_in(std::string_view decision, std::string_view kind, std::string_view digest = {}) {
  return fmt::format("tael:{{{}}}:{}{}", decision, kind, to_hex(digest));
}

std::string in_milliseconds(int64_t micros) { return std::to_string(micros / 1000 + 1); }

// What a replica needs to record another's answer as its own.
std::string pack_record(const Entry& entry) {
  std::string packed;
  for (const int64_t number : {entry.answer_size, entry.time, std::ssize(entry.version)})
    packed += Packed(number);
  return packed + entry.version + entry.body;
}

Entry unpack_record(std::string_view packed, const Operation& operation) {
  constexpr size_t kNumbers = 24;
  check_model(packed.size() > kNumbers, "a record in Redis is damaged");
  const std::string_view version = packed.substr(kNumbers, unpack(packed.substr(16)));
  return {.time = unpack(packed.substr(8)),
          .decision = operation.decision,
          .version = std::string(version),
          .tenant = operation.tenant,
          .id_key = operation.id_key,
          .answer_size = unpack(packed),
          .customer = operation.customer,
          .request = operation.request,
          .body = std::string(packed.substr(kNumbers + version.size()))};
}

}  // namespace

class RedisStore::RedisTransaction final : public Transaction {
 public:
  RedisTransaction(RedisStore& store, const Operation& operation)
      : store_(store),
        operation_(operation),
        local_operation_(without_accesses(operation)),
        local_(store.log_->begin(local_operation_)),
        id_state_(local_->id_state()),
        other_time_(local_->other_time()) {
    if (id_state_ != IdState::New) return;
    const std::optional<RedisReply> reply =
        run(scripts::kClaim, name_ + store.vault_.seal(operation.snapshot, operation.event_key),
            operation.deadline);
    // Even with no reply, the script may have run.
    holds_claim_ =
        !reply || reply->elements[0].text == "new" || reply->elements[0].text == "resumed";
    if (!reply) {
      id_state_ = IdState::Unreachable;
    } else if (holds_claim_) {
      read_windows(reply->elements);
    } else if (reply->elements[0].text == "conflict") {
      id_state_ = IdState::Conflict;
    } else if (reply->elements[0].text == "other time") {
      id_state_ = IdState::OtherTime;
      other_time_ = std::stoll(reply->elements[1].text);
    } else {
      take_record(reply->elements[1].text);
    }
  }

  ~RedisTransaction() override {
    if (!holds_claim_) return;
    attempt([&] {
      if (!run(scripts::kRelease, name_, patience()))
        store_.owe(store_.command(scripts::kRelease, operation_, name_));
    });
  }

  IdState id_state() const override { return id_state_; }
  std::string_view snapshot() const override { return snapshot_; }
  int64_t other_time() const override { return other_time_; }
  const EventList& events(size_t access) const override { return events_[access]; }
  int64_t complete_from(size_t access) const override { return since_[access]; }

  void commit(Entry entry, bool has_scores, std::string answer, OnAnswer done) override {
    const std::optional<RedisReply> reply = run(scripts::kAnswer, pack_record(entry), patience());
    if (!reply && operation_.needs_shared_answer) {
      return done({Status::Unavailable,
                   "no decision was made (store_error): the shared store did not take the answer"},
                  {});
    }
    holds_claim_ = false;
    if (!reply || reply->elements[0].text == "new")
      return local_->commit(std::move(entry), has_scores, std::move(answer), std::move(done));
    if (reply->elements[0].text == "conflict") return done(id_conflict(), {});
    take_record(reply->elements[1].text);
    repeat(std::move(done));
  }

  void repeat(OnAnswer done) override {
    if (!first_record_) return local_->repeat(std::move(done));
    std::string answer =
        store_.vault_.open(first_record_->body).substr(0, first_record_->answer_size) + '}';
    local_->commit(std::move(*first_record_), false, std::move(answer), std::move(done));
  }

 private:
  static Operation without_accesses(Operation operation) {
    operation.accesses.clear();
    operation.snapshot.clear();
    return operation;
  }

  std::optional<RedisReply> run(std::string_view script, std::string payload, TimePoint deadline) {
    std::optional<RedisReply> reply =
        store_.run(store_.command(script, operation_, std::move(payload)), deadline);
    has_failed_ |= !reply;
    return reply;
  }

  // A Redis that has just failed gets a moment only, as the deadline has been spent on it.
  TimePoint patience() const {
    return has_failed_ ? Clock::now() + std::chrono::milliseconds(2) : kNever;
  }

  void take_record(std::string_view packed) {
    id_state_ = IdState::Answered;
    first_record_ = unpack_record(packed, operation_);
  }

  void read_windows(const std::vector<RedisReply>& reply) {
    if (reply[0].text == "resumed") {
      id_state_ = IdState::Resumed;
      snapshot_ = store_.vault_.open(reply[1].text);
    }
    for (size_t i = 2; i + 1 < reply.size(); i += 2) {
      store_.read_events(reply[i].text, events_.emplace_back());
      since_.push_back(std::stoll(reply[i + 1].text));
    }
  }

  RedisStore& store_;
  const Operation& operation_;
  const std::string name_ = random_bytes(16);
  const Operation local_operation_;
  const std::unique_ptr<Transaction> local_;
  IdState id_state_;
  int64_t other_time_;
  bool holds_claim_ = false;
  bool has_failed_ = false;
  std::string snapshot_;
  std::vector<EventList> events_;
  std::vector<int64_t> since_;
  std::optional<Entry> first_record_;
};

RedisStore::RedisStore(Redis& redis, const Vault& vault, EmbeddedStore* log, Observer observer)
    : redis_(redis), vault_(vault), log_(log), observer_(std::move(observer)) {
  const std::string ours = fmt::format("{} {}", kFeatureStateFormat, vault.fingerprint());
  const TimePoint deadline = Clock::now() + std::chrono::seconds(10);
  redis.call_one({"SET", "tael:format", ours, "NX"}, deadline);
  const std::string theirs = redis.call_one({"GET", "tael:format"}, deadline).text;
  if (std::atoi(theirs.c_str()) > kFeatureStateFormat) {
    fail(ErrorCode::Unsupported,
         "Redis at {} holds state of format {}, and this Tael reads up to {}", redis.name(),
         std::atoi(theirs.c_str()), kFeatureStateFormat);
  }
  if (theirs != ours) {
    fail(ErrorCode::InvalidArgument,
         "Redis at {} holds state under another key: give every replica the same --key-file, or "
         "none",
         redis.name());
  }
}

RedisCommand RedisStore::command(std::string_view script, const Operation& operation,
                                 std::string payload) const {
  const bool is_event = script == scripts::kEvent;
  RedisCommand words{"EVAL",
                     fmt::format("local slack = {}{}{}", kClockSlack, scripts::kCommon, script),
                     std::to_string(3 + operation.accesses.size()),
                     key_in(operation.decision, is_event ? "event:" : "id:", operation.event_key),
                     key_in(operation.decision, "series"),
                     key_in(operation.decision, is_event ? "id:" : "event:", operation.event_key)};
  for (const KeyAccess& access : operation.accesses)
    words.push_back(key_in(operation.decision, "key:", access.key));
  words.insert(words.end(),
               {operation.request, in_milliseconds(operation.keep_ids),
                std::to_string(operation.time), operation.customer, std::move(payload)});
  const int64_t now = wall_time();
  for (const KeyAccess& access : operation.accesses) {
    std::string event;
    if (access.adds) {
      event = operation.event_key.substr(0, 8).append(Packed(unpack(operation.customer))) +
              seal_value(vault_, operation, access);
    }
    const int64_t life = access.span + operation.max_lateness;
    words.insert(words.end(), {std::to_string(access.series),
                               access.reads_from ? std::to_string(*access.reads_from) : "", event,
                               std::to_string(std::min(operation.time, now) - life),
                               in_milliseconds(life + std::max<int64_t>(operation.time - now, 0))});
  }
  return words;
}

std::optional<RedisReply> RedisStore::run(const RedisCommand& command, TimePoint deadline) {
  std::vector<RedisCommand> owed = take_owed();
  try {
    if (!owed.empty()) {
      const std::vector<RedisReply> replies = redis_.call(owed, deadline);
      const auto error = std::ranges::find(replies, RedisReply::Kind::Error, &RedisReply::kind);
      owed.erase(owed.begin(), owed.begin() + (error - replies.begin()));
      put_back(std::exchange(owed, {}));
    }
    RedisReply reply = redis_.call_one(command, deadline);
    observer_({});
    return reply;
  } catch (const Error& error) {
    put_back(std::move(owed));
    observer_(error.what());
    return std::nullopt;
  }
}

// Only the first claims of an outage can have reached Redis, so the later ones are left out.
void RedisStore::owe(RedisCommand release) {
  constexpr size_t kMostOwed = 1024;
  const std::lock_guard lock(mutex_);
  if (owed_.size() < kMostOwed) owed_.push_back(std::move(release));
}

void RedisStore::put_back(std::vector<RedisCommand> releases) {
  const std::lock_guard lock(mutex_);
  owed_.insert(owed_.begin(), std::move_iterator(releases.begin()),
               std::move_iterator(releases.end()));
}

std::vector<RedisCommand> RedisStore::take_owed() {
  constexpr ptrdiff_t kMostAtOnce = 32;
  const std::lock_guard lock(mutex_);
  const auto end = owed_.begin() + std::min(std::ssize(owed_), kMostAtOnce);
  std::vector<RedisCommand> taken(std::move_iterator(owed_.begin()), std::move_iterator(end));
  owed_.erase(owed_.begin(), end);
  return taken;
}

// Each is its time as a float64, its id, its customer and its sealed value.
void RedisStore::read_events(std::string_view packed, EventList& events) const {
  constexpr size_t kHead = 24;
  const size_t size = kHead + vault_.sealed_size(sizeof(double));
  for (; packed.size() >= size; packed.remove_prefix(size)) {
    events.add({static_cast<int64_t>(std::bit_cast<double>(unpack(packed))),
                static_cast<uint64_t>(unpack(packed.substr(8))),
                open_value(vault_, packed.substr(kHead, size - kHead))});
  }
}

std::unique_ptr<Transaction> RedisStore::begin(const Operation& operation) {
  return std::make_unique<RedisTransaction>(*this, operation);
}

std::pair<EventList, int64_t> RedisStore::peek(const Operation& operation,
                                               const KeyAccess& access) {
  const RedisReply members =
      redis_.call_one({"ZRANGEBYSCORE", key_in(operation.decision, "key:", access.key),
                       std::to_string(*access.reads_from), std::to_string(operation.time)});
  EventList events;
  for (const RedisReply& member : members.elements) read_events(member.text, events);
  const RedisReply since = redis_.call_one(
      {"HGET", key_in(operation.decision, "series"), std::to_string(access.series)});
  return {std::move(events), since.text.empty() ? operation.time : std::stoll(since.text)};
}

void RedisStore::add_events(std::vector<Operation> operations, bool are_history, OnAdded done) {
  std::vector<Addition> additions;
  const Status status = attempt([&] {
    std::vector<RedisCommand> commands;
    for (const Operation& operation : operations) {
      const std::string since = std::to_string(std::max(operation.time, wall_time()));
      commands.push_back(command(scripts::kEvent, operation, are_history ? "" : since));
    }
    const TimePoint deadline = are_history ? Clock::now() + std::chrono::minutes(1) : kNever;
    for (const RedisReply& reply : redis_.call(commands, deadline)) {
      if (reply.elements.empty())
        fail(ErrorCode::Unavailable, "Redis at {}: {}", redis_.name(), reply.text);
      additions.push_back(reply.elements[0].text == "new"        ? Addition::Added
                          : reply.elements[0].text == "conflict" ? Addition::Conflict
                                                                 : Addition::Duplicate);
    }
  });
  observer_(status.message);
  done(status, std::move(additions));
}

void RedisStore::mark_complete(const std::string& decision, std::span<const int64_t> series) {
  for (const int64_t each : series) {
    redis_.call_one({"HSET", key_in(decision, "series"), std::to_string(each),
                     std::to_string(kAlwaysComplete)});
  }
}

// Other replicas may run other versions, so only what this one stops feeding is known to have a
// gap.
void RedisStore::feed_only(const std::string& decision, std::span<const int64_t> series) {
  std::unique_lock lock(mutex_);
  const std::vector<int64_t> before = std::exchange(fed_[decision], {series.begin(), series.end()});
  lock.unlock();
  for (const int64_t each : before) {
    if (std::ranges::count(series, each) == 0)
      run({"HDEL", key_in(decision, "series"), std::to_string(each)}, kNever);
  }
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

int64_t RedisStore::erase(std::string_view customer) {
  const std::string key = customer_key_of(vault_, customer);
  const auto soon = [] { return Clock::now() + std::chrono::minutes(1); };
  int64_t events = 0;
  std::string cursor = "0";
  do {
    const RedisReply page =
        redis_.call_one({"SCAN", cursor, "MATCH", "tael:{*", "COUNT", "500"}, soon());
    cursor = page.elements.at(0).text;
    std::vector<RedisCommand> commands;
    for (const RedisReply& name : page.elements.at(1).elements)
      commands.push_back({"EVAL", std::string(scripts::kErase), "1", name.text, key});
    for (const RedisReply& reply : redis_.call(commands, soon())) {
      if (reply.kind == RedisReply::Kind::Error)
        fail(ErrorCode::Unavailable, "Redis at {}: {}", redis_.name(), reply.text);
      events += reply.integer;
    }
  } while (cursor != "0");
  return events;
}

}  // namespace tael::decision
