#include "decision/state/redis_store.h"

#include <algorithm>

#include "base/error.h"
#include "decision/features/wall_clock.h"
#include "decision/log/stored_timelines.h"
#include "decision/state/redis_keys.h"
#include "decision/state/stored_edges.h"

namespace tael::decision {
namespace {

// For a call that comes before the claim, and must leave that its time.
TimePoint part_way_to(TimePoint deadline) {
  const TimePoint now = Clock::now();
  return now + std::min<Duration>(deadline - now, std::chrono::seconds(1)) / 4;
}

// For the local log, which keeps ids and records, and leaves the windows to Redis.
Operation without_windows(Operation operation) {
  operation.accesses.clear();
  operation.edges.clear();
  operation.snapshot.clear();
  return operation;
}

std::string entity_of(const KeyAccess& access) { return std::string(entity_in_key(access.key)); }

}  // namespace

void RedisStore::Shared::follow(const HeldId::Holder& first) {
  holder.time = first.time;
  holder.arrival = first.arrival;
  for (KeyedEvent& each : events) {
    each.event.time = first.time;
    each.event.arrival = first.arrival;
  }
  for (Posting& edge : edges) edge.time = first.time;
}

CustomerItem RedisStore::Shared::item() const {
  CustomerItem item{event_key, holder.time};
  for (const KeyedEvent& each : events) item.entities.emplace(entity_in_key(each.key));
  for (const Posting& edge : edges) item.edge_keys.insert(edge.key);
  return item;
}

void RedisStore::Shared::list(std::vector<RedisCommand>& commands) const {
  if (holder.customer.empty()) return;
  int64_t expires = id_expires;
  for (const KeyedEvent& each : events) expires = std::max(expires, each.event.expires);
  for (const Posting& edge : edges) expires = std::max(expires, edge.expires);
  commands.push_back(item().listing(redis_keys::customer(unpack(holder.customer)),
                                    expires - wall_time() / 1'000'000));
}

std::string RedisStore::Shared::pack(const Vault& vault) const {
  std::vector<Posting> postings = edges;
  for (const auto& [key, event] : events) postings.push_back(posting_of(vault, key, event));
  return pack_events({event_key, id_expires, holder.time}, postings);
}

// Its steps are: claim the id; read the entities, and add the event to them; store the answer.
class RedisStore::RedisTransaction final : public Transaction {
 public:
  RedisTransaction(RedisStore& store, const Operation& operation)
      : store_(store),
        operation_(operation),
        lacks_events_(store.may_lack_events()),
        local_operation_(without_windows(operation)),
        local_(store.log_->begin(local_operation_)),
        id_state_(local_->id_state()),
        other_time_(local_->other_time()),
        shared_(store.shared_of(operation)),
        id_{operation.event_key} {
    if (id_state_ != IdState::New) return;
    const bool is_reached = observe([&] {
      store_.repay(operation.deadline);
      claim();
      if (holds_claim_) read_entities();
    });
    if (!is_reached) id_state_ = IdState::Unreachable;
  }

  ~RedisTransaction() override {
    if (!holds_claim_) return;
    attempt([&] {
      // A Redis that is full takes this and nothing else, so the observer is not told.
      Release owed{std::move(shared_), claimant_};
      if (!attempt([&] { store_.release(owed, patience()); }).ok()) store_.owe(std::move(owed));
    });
  }

  IdState id_state() const override { return id_state_; }
  std::string_view snapshot() const override { return snapshot_; }
  int64_t other_time() const override { return other_time_; }

  void read(size_t access, ReadEvents reader) override {
    const std::string digest = entity_of(operation_.accesses[access]);
    const auto read_again = [&] {
      entities_.erase(digest);
      entities_.try_emplace(
          digest, store_.entities_, digest,
          store_.redis_.call_one(store_.entities_.reading(digest), operation_.deadline),
          operation_.deadline);
    };
    try {
      try {
        read_without_own_event(access, reader);
      } catch (const PageGone&) {
        read_again();
        read_without_own_event(access, reader);
      }
    } catch (const Error& error) {
      has_failed_ = true;
      store_.observer_(error.what());
      throw;
    }
  }

  Coverage coverage(size_t access) const override { return coverage_of(access, nullptr); }

  void commit(Entry entry, bool has_scores, std::string answer, OnAnswer done) override {
    Shared whole = store_.shared_of(operation_);
    whole.follow(shared_.holder);
    entry.events = whole.pack(store_.vault_);
    const bool is_stored = observe([&] { store_answer(entry); });
    if (!is_stored && operation_.needs_shared_answer) {
      return done({Status::Unavailable,
                   "no answer is given (store_error), as the shared store may not have taken it: "
                   "send it again with the same id"},
                  {});
    }
    if (is_stored && id_state_ != IdState::New) {
      // The destructor takes this one's event back, if the first's is at another time.
      if (id_state_ == IdState::Answered) return repeat(std::move(done));
      return done(id_conflict(), {});
    }
    holds_claim_ = false;
    entry.is_unshared = !is_stored || !observe([&] { add_the_rest(entry, std::move(whole)); });
    record(std::move(entry), has_scores, std::move(answer), std::move(done));
  }

  void repeat(OnAnswer done) override {
    if (!first_) return local_->repeat(std::move(done));
    std::string answer = store_.vault_.open(first_->body).substr(0, first_->answer_size) + '}';
    if (held_.stage == HeldId::Stage::Recorded) return done({}, std::move(answer));
    // The replica that decided it may have died before it recorded that, or added all its events.
    first_->recorded = wall_time();
    first_->is_unshared = !observe([&] { store_.give_again({&*first_, 1}, patience()); });
    record(std::move(*first_), false, std::move(answer), std::move(done));
  }

 private:
  bool observe(FunctionRef<void()> work) {
    const bool is_done = store_.observe(work);
    has_failed_ |= !is_done;
    return is_done;
  }

  // A Redis that has just failed gets a moment only, as the deadline has been spent on it.
  TimePoint patience() const {
    return has_failed_ ? Clock::now() + std::chrono::milliseconds(2) : kNever;
  }

  void claim() {
    std::vector<RedisCommand> also;
    shared_.list(also);
    const std::optional<RedisCommand> series = store_.series_.asking(operation_, operation_.time);
    if (series) also.push_back(*series);
    holds_claim_ = true;  // Even with no reply, the command may have run.
    const auto take = [&](size_t /*index*/, HeldId& id) {
      id_state_ = judge_request(operation_.as_holder(), id.holders());
      if (id_state_ == IdState::New) {
        id.decision = shared_.holder;
        id.payload = store_.vault_.seal(operation_.snapshot, operation_.event_key);
        id.keep_for = operation_.keep_ids;
      }
      const bool may_claim = id_state_ == IdState::New || id_state_ == IdState::Resumed;
      if (may_claim && std::ranges::count(id.claimants, claimant_) == 0)
        id.claimants.push_back(claimant_);
      held_ = id;
    };
    const std::vector<RedisReply> replies =
        store_.ids_.update({&id_, 1}, take, operation_.deadline, std::move(also));
    holds_claim_ = std::ranges::count(held_.claimants, claimant_) > 0;
    if (holds_claim_) shared_.follow(*held_.decision);
    for (const RedisReply& reply : replies) store_.redis_.check(reply);
    if (series) store_.series_.take(operation_.decision, replies.back());
    if (id_state_ == IdState::Resumed) snapshot_ = store_.vault_.open(held_.payload);
    if (id_state_ == IdState::OtherTime) other_time_ = held_.event->time;
    if (id_state_ == IdState::Answered)
      first_ = store_.ids_.entry_in(held_, operation_, operation_.deadline);
  }

  void read_entities() {
    RedisEntities::Changes by_entity;
    add_to_changes(shared_.events, by_entity);
    std::vector<int64_t> graph_series;
    for (const KeyAccess& access : operation_.accesses) {
      if (access.reads_from) by_entity.try_emplace(entity_of(access));
      if (!series_in_key(access.key) && std::ranges::count(graph_series, access.series) == 0)
        graph_series.push_back(access.series);
    }
    std::vector<RedisCommand> commands;
    for (const auto& [digest, change] : by_entity)
      commands.push_back(store_.entities_.reading(digest, change.additions));
    if (id_state_ == IdState::Resumed) shared_.list(commands);  // Its time may have changed.
    std::vector<RedisReply> replies = store_.redis_.call_all(commands, operation_.deadline);
    for (auto reply = replies.begin(); const auto& [digest, change] : by_entity)
      entities_.try_emplace(digest, store_.entities_, digest, std::move(*reply++),
                            operation_.deadline);
    has_added_ = true;
    store_.graphs_.follow(graph_series, operation_.deadline);
  }

  // A retry may find its event there already, and at an earlier time than it goes by.
  void read_without_own_event(size_t access, ReadEvents reader) {
    const KeyAccess& asked = operation_.accesses[access];
    Timeline& events = entities_.at(entity_of(asked)).timeline(asked.key);
    const Position own{shared_.holder.time, operation_.position().second};
    std::optional<Timeline> others;
    if (events.find(own) != nullptr) others.emplace(events).remove(own);
    reader(others ? *others : events, coverage_of(access, &events));
  }

  Coverage coverage_of(size_t access, Timeline* events) const {
    const KeyAccess& asked = operation_.accesses[access];
    return store_.coverage(
        operation_, asked,
        lacks_events_ ? std::nullopt : store_.series_.since(operation_.decision, asked.series),
        events);
  }

  // Leaves the state New if this answer is the first. The entities' tails are folded on the way.
  void store_answer(const Entry& entry) {
    std::vector<RedisCommand> also;
    for (auto& [digest, entity] : entities_) {
      if (!has_failed_ && entity.is_due_to_be_saved())
        attempt([&] { also.push_back(entity.saving()); });
    }
    entities_.clear();
    const auto take = [&](size_t /*index*/, HeldId& id) {
      id_state_ = IdState::New;
      if (id.is_answered() || (id.decision && id.decision->request != operation_.request)) {
        id_state_ = judge_request(operation_.as_holder(), id.holders());
      } else {
        // The claim may never have arrived, or have been lost.
        if (!id.decision) id.decision = shared_.holder;
        if (id.event) id.decision->time = id.event->time;
        id.stage = HeldId::Stage::Decided;
        id.claimants.clear();
        id.payload = pack_record(entry);
        id.keep_for = operation_.keep_ids;
      }
      held_ = id;
    };
    store_.ids_.update({&id_, 1}, take, patience(), std::move(also));
    if (id_state_ == IdState::Answered)
      first_ = store_.ids_.entry_in(held_, operation_, patience());
  }

  // Edges, and events that needed the outcome, are added only once the answer stands.
  void add_the_rest(Entry& entry, Shared whole) {
    if (!has_added_ || held_.decision->time != shared_.holder.time) {
      entry.recorded = wall_time();
      return store_.give_again({&entry, 1}, patience());
    }
    std::vector<RedisCommand> commands;
    if (whole.events.size() > shared_.events.size()) whole.list(commands);
    std::erase_if(whole.events, [&](const KeyedEvent& each) {
      return std::ranges::count(shared_.events, each.key, &KeyedEvent::key) > 0;
    });
    store_.append(whole, std::move(commands), patience());
  }

  void record(Entry entry, bool has_scores, std::string answer, OnAnswer done) {
    auto note = [mailbox = store_.mailbox_, is_unshared = entry.is_unshared,
                 recorded =
                     Mailbox::Recorded{std::move(id_), operation_.tenant, operation_.phrases},
                 pass_on = std::move(done)](const Status& status, std::string text) mutable {
      if (is_unshared) {
        ++mailbox->unshared;
      } else if (status.ok()) {
        const std::lock_guard lock(mailbox->mutex);
        mailbox->recorded.push_back(std::move(recorded));
      }
      pass_on(status, std::move(text));
    };
    local_->commit(std::move(entry), has_scores, std::move(answer), std::move(note));
  }

  RedisStore& store_;
  const Operation& operation_;
  const bool lacks_events_;
  const uint64_t claimant_ = unpack(random_bytes(sizeof(uint64_t)));
  const Operation local_operation_;
  const std::unique_ptr<Transaction> local_;
  IdState id_state_;
  int64_t other_time_;
  Shared shared_;  // As it was before the decision.
  RedisIds::Update id_;
  HeldId held_;
  bool holds_claim_ = false;
  bool has_added_ = false;
  bool has_failed_ = false;
  std::string snapshot_;
  std::map<std::string, Entity> entities_;
  std::optional<Entry> first_;  // Another replica's answer.
};

RedisStore::RedisStore(Redis& redis, const Vault& vault, DecisionLog* log, Observer observer,
                       bool decides)
    : redis_(redis),
      vault_(vault),
      log_(log),
      observer_(std::move(observer)),
      decides_(decides),
      ids_(redis, vault),
      entities_(redis, vault),
      graphs_(redis, vault) {
  check_format();
  if (!decides) return;
  replica_ = log->setting("replica").value_or(to_hex(random_bytes(8)));
  log->keep_setting("replica", replica_, false);
  mailbox_->unshared = log->unshared(1).size();
  must_check_marks_ = true;
  while (is_behind() && catch_up(within_a_minute())) continue;
  tender_ = std::jthread([this](const std::stop_token& stop) { tend_until_stopped(stop); });
}

bool RedisStore::observe(FunctionRef<void()> work) {
  const Status status = attempt(work);
  observer_(status.message);
  if (!status.ok() && decides_) must_check_marks_ = true;
  return status.ok();
}

RedisStore::Shared RedisStore::shared_of(const Operation& operation) const {
  Shared shared{operation.event_key,
                {operation.time, operation.order, operation.request, operation.customer},
                event_id_of(operation).expires,
                {},
                edge_postings(vault_, operation)};
  for (const KeyAccess& access : operation.accesses) {
    if (!access.adds) continue;
    Event& event =
        shared.events.emplace_back(KeyedEvent{access.key, operation.event(access)}).event;
    event.arrival = operation.order;
    event.expires += entities_.seconds_behind();
    event.customer.reset();
  }
  return shared;
}

Coverage RedisStore::coverage(const Operation& operation, const KeyAccess& access,
                              std::optional<int64_t> since, Timeline* events) const {
  Coverage known{.since = since.value_or(operation.time), .respelt_until = migrated_};
  const int64_t life = access.span + operation.max_lateness;
  const int64_t oldest = wall_time() - life;
  if (events == nullptr || *access.reads_from >= oldest) return known;
  // The request is very late. A key with no events may have had some, and expired.
  if (events->is_empty() && first_used_ < oldest) known.since = std::max(known.since, oldest);
  // Format 1 dropped a key's events by the time of its newest.
  if (migrated_ == INT64_MIN) return known;
  if (const std::optional<int64_t> newest = events->latest_time({INT64_MIN, migrated_}))
    known.lost_until = *newest - life;
  return known;
}

void RedisStore::settle_id(Operation& operation) {
  // If Redis is away, the claim that follows finds that out too.
  attempt([&] {
    if (ids_.read(operation.former_event_key, part_way_to(operation.deadline)).first() != nullptr)
      operation.event_key = operation.former_event_key;
  });
}

std::unique_ptr<Transaction> RedisStore::begin(const Operation& operation) {
  require_working_log();
  // So that the first request after a short outage sees whole windows.
  if (is_behind()) catch_up(part_way_to(operation.deadline));
  return std::make_unique<RedisTransaction>(*this, operation);
}

void RedisStore::peek(const Operation& operation, const KeyAccess& access, ReadEvents reader) {
  const RedisCommand questions[] = {
      entities_.reading(entity_of(access)),
      {"HGET", redis_keys::series(operation.decision), std::to_string(access.series)}};
  std::vector<RedisReply> replies = redis_.call_all(questions);
  std::optional<int64_t> since;
  if (!replies[1].text.empty() && !may_lack_events()) since = std::stoll(replies[1].text);
  if (!series_in_key(access.key)) {  // It is a graph's node, whose edges are elsewhere.
    Timeline none;
    graphs_.follow({&access.series, 1}, kNever);
    return reader(none, coverage(operation, access, since, nullptr));
  }
  Entity entity(entities_, entity_of(access), std::move(replies[0]), kNever);
  Timeline& events = entity.timeline(access.key);
  reader(events, coverage(operation, access, since, &events));
}

// Redis must not count what this replica cannot record.
void RedisStore::require_working_log() {
  if (log_ == nullptr || !log_->is_failing()) return;
  log_->require_running();
  fail(ErrorCode::Unavailable, "it could not be recorded, as the log cannot be written");
}

void RedisStore::append(const Shared& shared, std::vector<RedisCommand> commands,
                        TimePoint deadline) {
  for (const Posting& edge : shared.edges) commands.push_back(RedisGraphs::adding(edge));
  const size_t others = commands.size();
  RedisEntities::Changes by_entity;
  add_to_changes(shared.events, by_entity);
  for (const auto& [digest, change] : by_entity)
    commands.push_back(entities_.reading(digest, change.additions));
  std::vector<RedisReply> replies = redis_.call_all(std::exchange(commands, {}), deadline);
  // The event is in. If a fold fails, a later one does its work.
  attempt([&] {
    for (auto reply = replies.begin() + others; const auto& [digest, change] : by_entity) {
      Entity entity(entities_, digest, std::move(*reply++), deadline);
      if (entity.is_due_to_be_saved()) commands.push_back(entity.saving());
    }
    redis_.call(commands, deadline);
  });
}

void RedisStore::merge(std::span<Shared> all, RedisEntities::Changes changes, TimePoint deadline,
                       int64_t leeway) {
  std::vector<RedisCommand> commands;
  for (Shared& shared : all) {
    shared.list(commands);
    for (const Posting& edge : shared.edges) commands.push_back(RedisGraphs::adding(edge));
    add_to_changes(std::move(shared.events), changes);
  }
  redis_.call_all(commands, deadline);
  entities_.change(std::move(changes),
                   deadline == kNever ? Clock::now() + std::chrono::seconds(1) : deadline, leeway);
}

std::vector<Addition> RedisStore::add_to_redis(std::span<Operation> operations, bool are_history) {
  const TimePoint deadline = are_history ? within_a_minute() : kNever;
  std::vector<Shared> all;
  std::vector<RedisIds::Update> updates;
  for (const Operation& operation : operations) {
    all.push_back(shared_of(operation));
    updates.push_back({operation.event_key});
    if (are_history || (operation.accesses.empty() && operation.missed_series.empty())) continue;
    // One late event says nothing of the others of its time.
    if (const auto series = series_.asking(operation, std::max(operation.time, wall_time())))
      series_.take(operation.decision, redis_.call_one(*series));
  }
  std::vector<Addition> additions(operations.size());
  const auto take = [&](size_t i, HeldId& id) {
    const EventJudgement judged = operations[i].judge_as_event(id.holders());
    additions[i] = judged.addition;
    // A claim may yet be given back, so only an answer stands for the event.
    if (judged.addition == Addition::Conflict || id.event || id.is_answered()) return;
    (id.event = all[i].holder)->time = judged.time;
    id.keep_for = operations[i].keep_ids;
  };
  ids_.update(updates, take, deadline);

  std::vector<Shared> history;
  for (size_t i = 0; i < all.size(); ++i) {
    if (additions[i] == Addition::Conflict) continue;
    const HeldId id = HeldId::unpack(updates[i].held);
    all[i].follow(*id.first());
    operations[i].time = all[i].holder.time;
    if (log_ != nullptr) operations[i].shared_events = all[i].pack(vault_);
    // An event that is known goes in again, as its first sending may have got no further.
    if (are_history) {
      history.push_back(std::move(all[i]));
    } else if (id.event) {
      std::vector<RedisCommand> listing;
      all[i].list(listing);
      append(all[i], std::move(listing), deadline);
    }
  }
  merge(history, {}, deadline);
  return additions;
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

std::vector<Addition> RedisStore::claim(std::span<Operation> operations) {
  require_working_log();
  return add_to_redis(operations, false);
}

SharedId RedisStore::find_shared(const Operation& operation) {
  const HeldId id = ids_.read(operation.event_key, kNever);
  SharedId found{.is_claimed = id.event.has_value()};
  if (id.is_answered()) found.decided = ids_.entry_in(id, operation, kNever);
  return found;
}

}  // namespace tael::decision
