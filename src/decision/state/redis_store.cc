#include "decision/state/redis_store.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/hex.h"
#include "decision/features/wall_clock.h"
#include "decision/state/redis_keys.h"
#include "decision/state/redis_scripts.h"

namespace tael::decision {
namespace {

std::string in_milliseconds(int64_t micros) { return std::to_string(micros / 1000 + 1); }

// For a call that comes before the claim, and must leave that its time.
TimePoint part_way_to(TimePoint deadline) {
  const TimePoint now = Clock::now();
  return now + std::min<Duration>(deadline - now, std::chrono::seconds(1)) / 4;
}

int64_t time_in_member(std::string_view member) {
  return static_cast<int64_t>(std::bit_cast<double>(unpack(member)));
}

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
  Entry entry =
      operation.entry(EntryKind::Decision, std::string(version),
                      std::string(packed.substr(kNumbers + version.size())), unpack(packed));
  entry.time = unpack(packed.substr(8));
  return entry;
}

// What a script returns when an id's holders are not those that it was told to expect.
class FoundHolders {
 public:
  static bool are_in(const RedisReply& reply) { return reply.elements.at(0).text == "held"; }

  explicit FoundHolders(const RedisReply& reply) : parts_(reply.elements) {}

  // What to tell the script to expect next time.
  const std::string& summary() const { return parts_.at(1).text; }
  // Empty unless the id's own hash has an answer.
  const std::string& record() const { return parts_.at(2).elements.at(3).text; }
  IdHolders for_request() const { return {holder_at(2), !record().empty(), holder_at(3)}; }
  IdHolders for_event() const { return {.decision = holder_at(3), .event = holder_at(2)}; }

 private:
  std::optional<IdHolder> holder_at(size_t part) const {
    const std::vector<RedisReply>& fields = parts_.at(part).elements;
    if (fields.at(0).kind == RedisReply::Kind::Nil) return std::nullopt;
    return IdHolder{std::stoll(fields.at(1).text), fields[0].text, owner_of(fields.at(2).text)};
  }

  const std::vector<RedisReply>& parts_;
};

// For the local log, which keeps ids and records, and leaves the windows to Redis.
Operation without_windows(Operation operation) {
  operation.accesses.clear();
  operation.snapshot.clear();
  return operation;
}

// The operation that an unshared entry came from, as far as storing its answer needs it.
Operation operation_in(const Entry& entry, const Vault& vault) {
  constexpr int64_t kSecond = 1'000'000;
  const EventId id = event_id_in(entry).value();
  Operation operation{.decision = entry.decision,
                      .event_key = id.key,
                      .request = entry.request,
                      .customer = entry.customer,
                      .time = entry.time,
                      .keep_ids = std::max<int64_t>(id.expires * kSecond - wall_time(), 0)};
  for (const Posting& event : events_in(entry)) {
    operation.accesses.push_back({series_in_key(event.key).value(), event.key,
                                  event.expires * kSecond - std::max(entry.time, entry.recorded),
                                  open_value(vault, event.value)});
  }
  return operation;
}

}  // namespace

class RedisStore::RedisTransaction final : public Transaction {
 public:
  RedisTransaction(RedisStore& store, const Operation& operation)
      : store_(store),
        operation_(operation),
        lacks_events_(store.has_unshared()),
        local_operation_(without_windows(operation)),
        local_(store.log_->begin(local_operation_)),
        id_state_(local_->id_state()),
        other_time_(local_->other_time()) {
    if (id_state_ != IdState::New) return;
    const std::string payload = name_ + store.vault_.seal(operation.snapshot, operation.event_key);
    // It goes round again only if the id's holders have changed since it last looked.
    for (std::string expected;;) {
      const std::optional<RedisReply> reply =
          run(scripts::kClaim, payload, operation.deadline, expected);
      // Even with no reply, the script may have run.
      holds_claim_ = !reply || !FoundHolders::are_in(*reply);
      if (!reply) {
        id_state_ = IdState::Unreachable;
        return;
      }
      if (holds_claim_) {
        read_windows(reply->elements);
        return;
      }
      const FoundHolders found(*reply);
      judge(found);
      if (id_state_ != IdState::New && id_state_ != IdState::Resumed) return;
      expected = found.summary();
    }
  }

  ~RedisTransaction() override {
    if (!holds_claim_) return;
    attempt([&] {
      // A Redis that is full takes this and nothing else, so the observer is not told.
      RedisCommand release = store_.command(scripts::kRelease, operation_, name_);
      if (!attempt([&] { store_.redis_.call_one(release, patience()); }).ok())
        store_.owe(std::move(release));
    });
  }

  IdState id_state() const override { return id_state_; }
  std::string_view snapshot() const override { return snapshot_; }
  int64_t other_time() const override { return other_time_; }
  const EventList& events(size_t access) const override { return events_[access]; }
  Coverage coverage(size_t access) const override {
    Coverage known = coverage_[access];
    if (lacks_events_) known.since = operation_.time;
    return known;
  }

  void commit(Entry entry, bool has_scores, std::string answer, OnAnswer done) override {
    const std::optional<RedisReply> reply = run(scripts::kAnswer, pack_record(entry), patience());
    if (!reply && operation_.needs_shared_answer) {
      return done({Status::Unavailable,
                   "no answer is given (store_error), as the shared store may not have taken it: "
                   "send it again with the same id"},
                  {});
    }
    holds_claim_ = false;
    if (!reply) {
      entry.is_unshared = true;
      entry.events = pack_events(event_id_of(operation_), window_events(store_.vault_, operation_));
      done = [count = store_.unshared_count_, pass_on = std::move(done)](const Status& status,
                                                                         std::string text) {
        ++*count;
        pass_on(status, std::move(text));
      };
    }
    if (!reply || !FoundHolders::are_in(*reply))
      return local_->commit(std::move(entry), has_scores, std::move(answer), std::move(done));
    judge(FoundHolders(*reply));
    if (id_state_ != IdState::Answered) return done(id_conflict(), {});
    repeat(std::move(done));
  }

  void repeat(OnAnswer done) override {
    if (!first_record_) return local_->repeat(std::move(done));
    std::string answer =
        store_.vault_.open(first_record_->body).substr(0, first_record_->answer_size) + '}';
    local_->commit(std::move(*first_record_), false, std::move(answer), std::move(done));
  }

 private:
  std::optional<RedisReply> run(std::string_view script, std::string payload, TimePoint deadline,
                                std::string expected = {}) {
    std::optional<RedisReply> reply = store_.run(
        store_.command(script, operation_, std::move(payload), std::move(expected)), deadline);
    has_failed_ |= !reply;
    return reply;
  }

  // A Redis that has just failed gets a moment only, as the deadline has been spent on it.
  TimePoint patience() const {
    return has_failed_ ? Clock::now() + std::chrono::milliseconds(2) : kNever;
  }

  void judge(const FoundHolders& found) {
    const IdHolders holders = found.for_request();
    id_state_ = judge_request(operation_.as_holder(), holders);
    if (id_state_ == IdState::OtherTime) other_time_ = holders.event->time;
    if (id_state_ == IdState::Answered) first_record_ = unpack_record(found.record(), operation_);
  }

  void read_windows(const std::vector<RedisReply>& reply) {
    if (id_state_ == IdState::Resumed) snapshot_ = store_.vault_.open(reply[1].text);
    const int64_t now = wall_time();
    for (size_t i = 2; const KeyAccess& access : operation_.accesses) {
      store_.read_events(reply.at(i++).text, events_.emplace_back());
      Coverage& known = coverage_.emplace_back(Coverage{std::stoll(reply.at(i++).text)});
      const int64_t life = access.span + operation_.max_lateness;
      // A key with no events may have had some, and expired.
      if (const std::string& newest = reply.at(i++).text; !newest.empty())
        known.lost_until = std::min(time_in_member(newest), now) - life;
      else if (store_.first_used_ < now - life)
        known.since = std::max(known.since, now - life);
    }
  }

  RedisStore& store_;
  const Operation& operation_;
  const bool lacks_events_;  // Redis has yet to be given some that this replica answered.
  const std::string name_ = random_bytes(16);
  const Operation local_operation_;
  const std::unique_ptr<Transaction> local_;
  IdState id_state_;
  int64_t other_time_;
  bool holds_claim_ = false;
  bool has_failed_ = false;
  std::string snapshot_;
  std::vector<EventList> events_;
  std::vector<Coverage> coverage_;
  std::optional<Entry> first_record_;
};

RedisStore::RedisStore(Redis& redis, const Vault& vault, DecisionLog* log, Observer observer)
    : redis_(redis), vault_(vault), log_(log), observer_(std::move(observer)) {
  check_format();
  if (log == nullptr) return;
  unshared_noted_ = log->unshared(1).size();
  sharer_ = std::jthread([this](const std::stop_token& stop) { share_until_stopped(stop); });
}

void RedisStore::check_format() {
  const std::string ours = fmt::format("{} {}", kFeatureStateFormat, vault_.fingerprint());
  const TimePoint deadline = Clock::now() + std::chrono::seconds(10);
  redis_.call_one({"SET", "tael:format", ours, "NX"}, deadline);
  const std::string theirs = redis_.call_one({"GET", "tael:format"}, deadline).text;
  if (std::atoi(theirs.c_str()) > kFeatureStateFormat) {
    fail(ErrorCode::Unsupported,
         "Redis at {} holds state of format {}, and this Tael reads up to {}", redis_.name(),
         std::atoi(theirs.c_str()), kFeatureStateFormat);
  }
  if (theirs != ours) {
    fail(ErrorCode::InvalidArgument,
         "Redis at {} holds state under another key: give every replica the same --key-file, or "
         "none",
         redis_.name());
  }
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

bool RedisStore::share_some(TimePoint deadline) {
  constexpr int64_t kMostAtOnce = 64;
  const std::unique_lock lock(sharing_mutex_, deadline);
  if (!lock) return false;
  if (!has_unshared()) return true;
  const auto share = [&](int64_t most) {
    const uint64_t noted = unshared_noted_;
    const std::vector<Entry> entries = log_->unshared(most);
    std::vector<RedisCommand> commands;
    for (const Entry& entry : entries) {
      if (!entry.is_erased)
        commands.push_back(
            command(scripts::kAnswer, operation_in(entry, vault_), pack_record(entry)));
    }
    call_all(commands, deadline);
    if (!entries.empty()) log_->mark_shared(entries.back().sequence);
    if (std::ssize(entries) < most) unshared_settled_ = noted;
  };
  // One goes first, as it costs little to learn that way that Redis is still away.
  return attempt([&] {
           for (const int64_t most : {int64_t{1}, kMostAtOnce}) share(most);
         })
      .ok();
}

void RedisStore::share_until_stopped(const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any sleeper;
  while (!stop.stop_requested()) {
    if (!has_unshared() || !share_some(Clock::now() + std::chrono::seconds(1)))
      sleeper.wait_for(lock, stop, std::chrono::milliseconds(100), [] { return false; });
  }
}

RedisCommand RedisStore::command(std::string_view script, const Operation& operation,
                                 std::string payload, std::string expected_holders) const {
  const bool is_event = script == scripts::kEvent;
  RedisCommand words{"EVAL",
                     fmt::format("local slack = {}{}{}", kClockSlack, scripts::kCommon, script),
                     std::to_string(3 + operation.accesses.size()),
                     key_in(operation.decision, is_event ? "event:" : "id:", operation.event_key),
                     key_in(operation.decision, "series"),
                     key_in(operation.decision, is_event ? "id:" : "event:", operation.event_key)};
  for (const KeyAccess& access : operation.accesses)
    words.push_back(key_in(operation.decision, "key:", access.key));
  words.insert(words.end(), {operation.request, in_milliseconds(operation.keep_ids),
                             std::to_string(operation.time), operation.customer, std::move(payload),
                             std::move(expected_holders), fed_by(operation.decision)});
  const int64_t now = wall_time();
  for (const KeyAccess& access : operation.accesses) {
    std::string event;
    if (access.adds) {
      event = operation.event_key.substr(0, 8).append(Packed(unpack(operation.customer))) +
              seal_value(vault_, operation, access);
    }
    const int64_t life = access.span + operation.max_lateness;
    words.insert(words.end(), {std::to_string(access.series),
                               access.reads_from ? std::to_string(*access.reads_from) : "",
                               std::to_string(access.reads_until), event,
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
    events.add({time_in_member(packed), static_cast<uint64_t>(unpack(packed.substr(8))),
                open_value(vault_, packed.substr(kHead, size - kHead))});
  }
}

void RedisStore::settle_id(Operation& operation) {
  // If Redis is away, the claim that follows finds that out too.
  attempt([&] {
    const std::string& former = operation.former_event_key;
    const RedisCommand exists{"EXISTS", key_in(operation.decision, "id:", former),
                              key_in(operation.decision, "event:", former)};
    if (redis_.call_one(exists, part_way_to(operation.deadline)).integer > 0)
      operation.event_key = former;
  });
}

std::unique_ptr<Transaction> RedisStore::begin(const Operation& operation) {
  require_working_log();
  // So that the first request after a short outage sees whole windows.
  if (has_unshared()) share_some(part_way_to(operation.deadline));
  return std::make_unique<RedisTransaction>(*this, operation);
}

std::pair<EventList, Coverage> RedisStore::peek(const Operation& operation,
                                                const KeyAccess& access) {
  const RedisReply members =
      redis_.call_one({"ZRANGEBYSCORE", key_in(operation.decision, "key:", access.key),
                       std::to_string(*access.reads_from), std::to_string(operation.time)});
  EventList events;
  for (const RedisReply& member : members.elements) read_events(member.text, events);
  const RedisReply since = redis_.call_one(
      {"HGET", key_in(operation.decision, "series"), std::to_string(access.series)});
  return {std::move(events), {since.text.empty() ? operation.time : std::stoll(since.text)}};
}

// Redis must not count what this replica cannot record.
void RedisStore::require_working_log() {
  if (log_ == nullptr || !log_->is_failing()) return;
  log_->folder().health().require_running();
  fail(ErrorCode::Unavailable, "it could not be recorded, as the log cannot be written");
}

std::vector<Addition> RedisStore::add_to_redis(std::span<Operation> operations, bool are_history) {
  const TimePoint deadline = are_history ? Clock::now() + std::chrono::minutes(1) : kNever;
  std::vector<Addition> additions(operations.size(), Addition::Added);
  std::map<size_t, std::string> expected;  // For those that have yet to be added.
  for (size_t i = 0; i < operations.size(); ++i)
    expected[i] = operations[i].must_be_known ? "whatever it has" : "";
  while (!expected.empty()) {
    std::vector<RedisCommand> commands;
    for (const auto& [i, holders] : expected) {
      const std::string since = std::to_string(std::max(operations[i].time, wall_time()));
      commands.push_back(
          command(scripts::kEvent, operations[i], are_history ? "" : since, holders));
    }
    auto sent = expected.begin();
    for (const RedisReply& reply : call_all(commands, deadline)) {
      auto& [i, holders] = *sent;
      if (FoundHolders::are_in(reply)) {
        const FoundHolders found(reply);
        const EventJudgement judged = operations[i].judge_as_event(found.for_event());
        additions[i] = judged.addition;
        operations[i].time = judged.time;
        holders = found.summary();
      }
      const bool is_over = !FoundHolders::are_in(reply) || additions[i] == Addition::Conflict;
      sent = is_over ? expected.erase(sent) : std::next(sent);
    }
  }
  return additions;
}

std::vector<Addition> RedisStore::claim(std::span<Operation> operations) {
  require_working_log();
  return add_to_redis(operations, false);
}

SharedId RedisStore::find_shared(const Operation& operation) {
  const RedisCommand questions[] = {
      {"HMGET", key_in(operation.decision, "id:", operation.event_key), "record", "customer"},
      {"EXISTS", key_in(operation.decision, "event:", operation.event_key)}};
  const std::vector<RedisReply> replies = call_all(questions, kNever);
  SharedId found{.is_claimed = replies[1].integer > 0};
  if (const std::vector<RedisReply>& held = replies[0].elements; !held.at(0).text.empty()) {
    found.decided = unpack_record(held[0].text, operation);
    found.decided->customer = held.at(1).text;
  }
  return found;
}

void RedisStore::add_events(std::vector<Operation> operations, bool are_history, OnAdded done) {
  std::vector<Addition> additions;
  Status status = attempt([&] { require_working_log(); });
  if (status.ok()) {
    status = attempt([&] { additions = add_to_redis(operations, are_history); });
    observer_(status.message);
  }
  if (!status.ok() || log_ == nullptr) return done(status, std::move(additions));
  // A duplicate too, as its first sending may have reached Redis and no log.
  std::vector<Operation> to_record;
  for (size_t i = 0; i < operations.size(); ++i) {
    if (additions[i] != Addition::Conflict)
      to_record.emplace_back(without_windows(std::move(operations[i]))).must_be_known = false;
  }
  log_->add_events(std::move(to_record), are_history,
                   [additions, done = std::move(done)](const Status& recorded,
                                                       const std::vector<Addition>& /*local*/) {
                     done(recorded, additions);
                   });
}

}  // namespace tael::decision
