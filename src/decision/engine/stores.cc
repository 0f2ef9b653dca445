#include "decision/engine/stores.h"

#include "base/error.h"
#include "decision/engine/upkeep.h"
#include "decision/state/embedded_store.h"
#include "decision/state/redis_store.h"

namespace tael::decision {

Stores::Stores(StoreOptions options, bool decides)
    : options_(std::move(options)),
      vault_(options_.state.key_file),
      redis_(options_.redis.url.empty() ? nullptr : std::make_unique<Redis>(options_.redis)),
      lookups_(redis_.get()) {
  const bool has_folder = !options_.state.path.empty();
  if (is_shared() && redis_ == nullptr)
    fail(ErrorCode::InvalidArgument, "--store redis needs --redis URL");
  if (is_shared() && decides && !has_folder)
    fail(ErrorCode::InvalidArgument,
         "--store redis needs --state, as each replica keeps its own log");
  if (has_folder) open_log(decides);
  if (is_shared()) {
    auto shared = std::make_unique<RedisStore>(
        *redis_, vault(), log_.get(),
        [this](std::string_view problem) { note_redis(problem, is_store_failing_); }, decides);
    for (const std::string& risk : shared->risks())
      warn(fmt::format("Redis at {}: {}", redis_->name(), risk));
    other_ = std::move(shared);
  } else if (!has_folder) {
    other_ = make_memory_store();
  }
  store_ = other_ != nullptr ? other_.get() : log_.get();
  if (has_folder && decides) heed_identity();
  if (has_folder && !decides) note_shared_store(store_->identity());
}

// An erasure must reach it.
void Stores::note_shared_store(const std::string& identity) {
  if (is_shared()) log_->keep_setting(shared_store_setting(identity), redis_->address(), false);
}

bool Stores::heed_identity() {
  const std::string identity = store_->identity();
  note_shared_store(identity);
  const std::string before = log_->setting("store").value_or(identity);
  if (before != identity) {
    warn("the windows' store has been emptied or replaced, so they are built again from this log");
    // Other replicas' events were in the store that is no longer used.
    if (!is_shared()) log_->keep_setting("lacks_events_until", std::to_string(wall_time()), false);
    log_->distrust_series();
  }
  log_->keep_setting("store", identity, false);
  return before != identity;
}

void Stores::open_log(bool decides) {
  options_.state.warn = options_.warn;
  folder_.emplace(options_.state, StateFolder::Use::Create);
  if (decides || folder_->needs_upgrade()) {
    lock_ = folder_->lock_for_deciding();
    folder_->upgrade();
    if (!decides) lock_ = {};
  }
  log_ = std::make_unique<EmbeddedStore>(*folder_, decides);
  latest_arrival_ = latest_recorded(*folder_->connect());
  if (const int64_t ahead = latest_arrival_ - wall_time(); ahead > kClockSlack) {
    warn(
        fmt::format("the clock is {} s behind a record in {}", ahead / 1'000'000, folder_->path()));
  }
}

int64_t Stores::note_arrival() {
  const int64_t now = wall_time();
  int64_t latest = latest_arrival_;
  while (latest < now && !latest_arrival_.compare_exchange_weak(latest, now)) continue;
  return now;
}

void Stores::note_redis(std::string_view problem, std::atomic<bool>& is_failing) {
  const bool fails = !problem.empty();
  if (fails) ++redis_failures_;
  if (is_failing == fails || is_failing.exchange(fails) == fails) return;
  warn(fails ? std::string(problem) : fmt::format("Redis at {} answers again", redis_->name()));
}

}  // namespace tael::decision
