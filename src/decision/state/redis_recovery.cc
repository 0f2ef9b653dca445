// How a replica gives Redis what that lacks: claims to take back, answers from an outage, and what
// a failover or a restart dropped.
//
// For the last, the replica keeps a mark on each shard: the last entry of its log, and the shard's
// history, which is Redis's own id of it. A standby gets writes in order, so one that has a mark
// has all that came before. If a mark is of another history, the entries after it are given again.

#include <algorithm>
#include <condition_variable>

#include "decision/features/wall_clock.h"
#include "decision/log/stored_timelines.h"
#include "decision/state/redis_keys.h"
#include "decision/state/redis_store.h"

namespace tael::decision {
namespace {

constexpr auto kTendingInterval = std::chrono::milliseconds(100);
// A request that wrote to a shard just before it failed is recorded within this time.
constexpr auto kLongestRequest = std::chrono::seconds(3);
constexpr int64_t kEntriesAtOnce = 64;

// ARGV: the last entry, the shard's slots, and a history that has been given all it lacked. It
// returns the history, and then the mark as it was.
const RedisScript kMark(R"(
local about = redis.pcall('INFO', 'replication')
local history = type(about) == 'string' and about:match('master_replid:(%w+)') or 'unknown'
local mark = redis.call('HMGET', KEYS[1], 'history', 'entry', 'slots')
if history == ARGV[3] or history == mark[1] and (mark[2] ~= ARGV[1] or mark[3] ~= ARGV[2]) then
  redis.call('HSET', KEYS[1], 'history', history, 'entry', ARGV[1], 'slots', ARGV[2])
end
return {history, mark[1] or '', mark[2] or '', mark[3] or ''}
)");

}  // namespace

void RedisStore::release(const Release& owed, TimePoint deadline) {
  const Shared& shared = owed.shared;
  RedisIds::Update update{shared.event_key};
  const auto give_back = [&](size_t /*index*/, HeldId& id) {
    // Another claimant may have answered while Redis was away.
    if (std::erase(id.claimants, owed.claimant) == 0 || !id.claimants.empty()) return;
    id.decision.reset();
    id.payload.clear();
  };
  ids_.update({&update, 1}, give_back, deadline);
  const HeldId id = HeldId::unpack(update.held);
  if (id.first() != nullptr && id.first()->time == shared.holder.time) return;
  RedisEntities::Changes changes;
  const CustomerItem item = shared.item();
  for (const std::string& digest : item.entities)
    changes[digest].removals.push_back({item.position(), shared.holder.arrival});
  entities_.change(std::move(changes), std::min(deadline, Clock::now() + std::chrono::seconds(1)));
}

// Only the first claims of an outage can have reached Redis, so the later ones are left out.
void RedisStore::owe(Release owed) {
  constexpr size_t kMostOwed = 4096;
  const std::lock_guard lock(owed_mutex_);
  if (owed_.size() < kMostOwed) owed_.push_back(std::move(owed));
}

void RedisStore::repay(TimePoint deadline) {
  for (int left = 16; left > 0; --left) {
    std::unique_lock lock(owed_mutex_);
    if (owed_.empty()) return;
    Release owed = std::move(owed_.front());
    owed_.pop_front();
    lock.unlock();
    if (attempt([&] { release(owed, deadline); }).ok()) continue;
    // Its shard may be the only one that is away.
    return owe(std::move(owed));
  }
}

void RedisStore::give_again(std::span<const Entry> entries, TimePoint deadline) {
  const int64_t now = wall_time();
  std::vector<const Entry*> given;
  std::vector<Shared> all;
  std::vector<RedisIds::Update> updates;
  int64_t leeway = 0;  // The log has both of an event's times, so the search need be no wider.
  for (const Entry& entry : entries) {
    const std::optional<EventId> id = entry.is_event() ? event_id_in(entry) : std::nullopt;
    if (!id) continue;
    Shared& shared = all.emplace_back(
        Shared{id->key, {entry.time, entry.recorded, entry.request, entry.customer}, id->expires});
    for (Posting& posting : events_in(entry)) {
      if (posting.expires * 1'000'000 <= now) continue;
      posting.customer.reset();
      if (series_in_key(posting.key))
        shared.events.push_back({posting.key, event_in(vault_, posting)});
      else
        shared.edges.push_back(std::move(posting));
    }
    int64_t arrival = entry.recorded;
    for (const KeyedEvent& each : shared.events) {
      if (each.event.arrival != 0) arrival = each.event.arrival;
    }
    shared.follow({id->shared_time.value_or(entry.time), arrival});
    leeway = std::clamp(entry.time - shared.holder.time, leeway, kClockSlack);
    given.push_back(&entry);
    updates.push_back({id->key});
  }

  const auto take = [&](size_t i, HeldId& id) {
    const Shared& shared = all[i];
    const int64_t life = shared.id_expires * 1'000'000 - now;
    if (life <= 0 || id.is_answered()) return;
    HeldId::Holder holder = shared.holder;
    if (id.first() != nullptr) holder.time = id.first()->time;
    if (given[i]->kind == EntryKind::Event) {
      if (id.event) return;
      id.event = holder;
    } else {
      if (id.decision && id.decision->request != holder.request) return;
      id.decision = id.decision.value_or(holder);
      id.claimants.clear();
      id.stage = given[i]->sequence != 0 ? HeldId::Stage::Recorded : HeldId::Stage::Decided;
      id.payload = given[i]->sequence != 0 ? ids_.shrink(*given[i], id.decision->time, {})
                                           : pack_record(*given[i]);
    }
    id.keep_for = life;
  };
  ids_.update(updates, take, deadline);

  // A retry may have been decided afresh, on another replica. The event then counts at its time.
  RedisEntities::Changes changes;
  for (size_t i = 0; i < all.size(); ++i) {
    const HeldId id = HeldId::unpack(updates[i].held);
    const HeldId::Holder* first = id.first();
    // A backfill may have given it as an event meanwhile, whose digest is not the request's.
    const auto is_own = [&](const std::optional<HeldId::Holder>& holder) {
      return holder && holder->request == all[i].holder.request;
    };
    const bool is_retry =
        (is_own(id.event) || is_own(id.decision)) && all[i].id_expires * 1'000'000 > now;
    if (!is_retry || first->time == all[i].holder.time) continue;
    const CustomerItem item = all[i].item();
    for (const std::string& digest : item.entities)
      changes[digest].removals.push_back({item.position()});
    all[i].follow(*first);
  }
  merge(all, std::move(changes), deadline, leeway);
}

bool RedisStore::is_behind() const {
  return must_check_marks_ || has_lost_events_ || mailbox_->unshared != unshared_settled_;
}

bool RedisStore::catch_up(TimePoint deadline) {
  // By the system's clock, as GCC 12's ThreadSanitizer does not see a lock taken by the steady one.
  const Duration patience = std::min<Duration>(deadline - Clock::now(), std::chrono::hours(1));
  const std::unique_lock lock(recovery_mutex_, std::chrono::system_clock::now() + patience);
  const auto work = [&] {
    if (must_check_marks_) check_marks(deadline);
    share_unshared(deadline);
    if (replay_) replay_some(deadline);
  };
  return lock && attempt(work).ok();
}

void RedisStore::share_unshared(TimePoint deadline) {
  const uint64_t noted = mailbox_->unshared;
  if (noted == unshared_settled_) return;
  const std::vector<Entry> entries = log_->unshared(kEntriesAtOnce);
  give_again(entries, deadline);
  if (!entries.empty()) log_->mark_shared(entries.back().sequence);
  if (std::ssize(entries) < kEntriesAtOnce) unshared_settled_ = noted;
}

void RedisStore::check_marks(TimePoint deadline) {
  const std::vector<Redis::Shard> shards = redis_.shards(deadline);
  // Redis has been given all of the entries up to this one.
  int64_t through = log_->last_sequence();
  for (const Entry& oldest : log_->unshared(1)) through = oldest.sequence - 1;
  if (replay_) through = std::min(through, replay_->after);
  std::vector<RedisCommand> commands;
  std::string tags;
  for (const auto& [tag, slots] : shards) {
    commands.push_back(kMark.command(fmt::format("tael:m:{}{}", tag, replica_),
                                     {std::to_string(through), slots, histories_[tag]}));
    tags += tag;
  }
  const std::vector<RedisReply> replies = redis_.call_all(commands, deadline);
  const std::optional<std::string> marked = log_->setting("marked shards");
  bool are_all_marked = true;
  for (size_t i = 0; i < shards.size(); ++i) {
    const std::vector<RedisReply>& mark = replies[i].elements;
    const std::string& history = mark.at(0).text;
    const bool was_expected = std::exchange(histories_[shards[i].tag], {}) == history;
    if (history == mark.at(1).text || was_expected) continue;
    are_all_marked = false;
    histories_[shards[i].tag] = history;
    if (!marked) continue;
    // With no mark it has lost all, unless it never had one. If it has gained slots since the mark,
    // it may have lost any of their keys.
    int64_t after = marked->find(shards[i].tag) == std::string::npos ? marked_through_ : 0;
    if (!mark[1].text.empty())
      after = mark.at(3).text == shards[i].slots ? std::stoll(mark[2].text) : 0;
    replay_ = {std::min(after, replay_ ? replay_->after : after), Clock::now() + kLongestRequest};
    is_replaying_ = true;
    has_lost_events_ = true;
    graphs_.start_again();
  }
  marked_through_ = through;
  if (!are_all_marked) return check_marks(deadline);
  if (marked != tags) log_->keep_setting("marked shards", tags, false);
  must_check_marks_ = false;
}

void RedisStore::replay_some(TimePoint deadline) {
  const bool is_time_up = Clock::now() > replay_->until;
  const std::vector<Entry> entries = log_->entries_after(replay_->after, kEntriesAtOnce);
  give_again(entries, deadline);
  if (!entries.empty()) replay_->after = entries.back().sequence;
  if (is_time_up && !replay_->last) replay_->last = log_->last_sequence();
  const bool is_over = replay_->last && (entries.empty() || replay_->after >= *replay_->last);
  if ((is_over || std::ssize(entries) < kEntriesAtOnce) && has_lost_events_) {
    ids_.restore_phrases();
    has_lost_events_ = false;
  }
  if (is_over) replay_.reset();
  is_replaying_ = !is_over;
}

// An id that fails to shrink only takes more room.
void RedisStore::shrink_recorded() {
  std::unique_lock lock(mailbox_->mutex);
  const std::vector<Mailbox::Recorded> all = std::exchange(mailbox_->recorded, {});
  lock.unlock();
  std::vector<RedisCommand> commands;
  for (const auto& [id, tenant, phrases] : all) {
    commands.push_back(
        ids_.shrinking(id.event_key, HeldId::unpack(id.held), tenant, phrases ? *phrases : ""));
    if (commands.size() == kEntriesAtOnce) redis_.call(std::exchange(commands, {}));
  }
  redis_.call(commands);
}

void RedisStore::tend_until_stopped(const std::stop_token& stop) {
  constexpr auto kMarkingInterval = std::chrono::milliseconds(250);
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any sleeper;
  const auto mark = [&] {
    const std::lock_guard recovering(recovery_mutex_);
    check_marks(Clock::now() + std::chrono::seconds(1));
  };
  for (TimePoint next_mark; !stop.stop_requested();) {
    if (Clock::now() >= next_mark) {
      if (!attempt(mark).ok()) must_check_marks_ = true;
      attempt([&] { graphs_.follow_all(); });
      next_mark = Clock::now() + kMarkingInterval;
    }
    repay(kNever);
    attempt([&] { shrink_recorded(); });
    const bool is_reached = catch_up(Clock::now() + std::chrono::seconds(1));
    if (!is_reached || !is_behind())
      sleeper.wait_for(lock, stop, kTendingInterval, [] { return false; });
  }
  attempt([&] {
    shrink_recorded();
    mark();
  });
}

}  // namespace tael::decision
