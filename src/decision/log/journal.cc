#include "decision/log/journal.h"

#include <future>

#include "base/error.h"

namespace tael::decision {
namespace {

// The write-ahead log is copied in small steps, as a large one would keep the disk from commits.
constexpr int kPagesInStep = 64;
// Starting it afresh holds commits up for two or three syncs, so that is done seldom.
constexpr int kPagesInRound = 8 << 10;

Status not_recorded(std::string_view why) {
  return {Status::Unavailable,
          fmt::format("nothing was decided, as it could not be recorded: {}", why),
          std::chrono::seconds(1)};
}

}  // namespace

Journal::Journal(const StateFolder& folder) : writer_(folder), checkpointer_(folder.connect()) {
  writer_.database().run_script("PRAGMA cache_size = -8192");
  writer_.database().watch_write_ahead_log(log_pages_);
  checkpointer_->integer("PRAGMA user_version");  // Until it has read, it knows of no log.
  checkpoint_thread_ = std::jthread([this] { checkpoint_until_stopped(); });
  writing_thread_ = std::jthread([this] { write_until_stopped(); });
}

Journal::~Journal() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  has_writes_.notify_one();
}

uint64_t Journal::submit(uint64_t epoch, Write write) {
  std::unique_lock lock(mutex_);
  if (epoch != epoch_) {
    lock.unlock();
    write.done(not_recorded("an earlier write failed"));
    return 0;
  }
  waiting_.push_back(std::move(write));
  const uint64_t number = ++submitted_;
  lock.unlock();
  has_writes_.notify_one();
  return number;
}

void Journal::write_now(std::function<void(Transaction&)> apply) {
  const auto result = std::make_shared<std::promise<Status>>();
  submit(epoch(),
         {std::move(apply), [result](const Status& status) { result->set_value(status); }});
  const Status status = result->get_future().get();
  if (!status.ok()) throw Error(ErrorCode::Unavailable, status.message);
}

void Journal::write_until_stopped() {
  std::vector<Write> group;
  while (true) {
    std::unique_lock lock(mutex_);
    has_writes_.wait(lock, [&] { return stopping_ || !waiting_.empty(); });
    has_written_all_ = waiting_.empty();
    if (has_written_all_) return wants_checkpoint_.notify_one();
    std::swap(group, waiting_);
    const uint64_t last = submitted_;
    lock.unlock();
    commit(group, last);
    group.clear();
    tend_write_ahead_log();
  }
}

void Journal::commit(std::vector<Write>& group, uint64_t last) {
  Status status = serving::attempt([&] {
    writer_.transact([&](Transaction& transaction) {
      for (const Write& write : group) write.apply(transaction);
    });
  });
  is_failing_ = !status.ok();
  if (status.ok()) {
    committed_ = last;
    ++commits_;
  } else {
    status = not_recorded(status.message);
    writer_.database().checkpoint();  // It may let the log start again in the room that it has.
    const std::lock_guard lock(mutex_);
    ++epoch_;
    for (Write& write : waiting_) group.push_back(std::move(write));
    waiting_.clear();
  }
  for (const Write& write : group) write.done(status);
}

// The other thread copies the bulk. The log starts again only once all is copied, so this one
// copies the little that came meanwhile, between two commits.
void Journal::tend_write_ahead_log() {
  if (log_pages_ < step_began_at_) step_began_at_ = round_began_at_ = 0;
  const int in_round = log_pages_ - round_began_at_;
  const bool is_overdue = in_round >= 2 * kPagesInRound;
  const bool has_a_step = log_pages_ - step_began_at_ >= kPagesInStep;
  std::unique_lock lock(mutex_);
  // If that thread cannot keep up, commits must wait for it, or the log would grow without end.
  if (is_overdue) checkpointed_.wait(lock, [&] { return !is_checkpointing_; });
  if (is_checkpointing_) return;
  if (is_overdue || (in_round >= kPagesInRound && !has_a_step)) {
    lock.unlock();
    writer_.database().checkpoint();
    // A reader may keep it from starting again, so the next try comes soon.
    step_began_at_ = log_pages_;
    round_began_at_ = log_pages_ - kPagesInRound * 7 / 8;
  } else if (has_a_step) {
    step_began_at_ = log_pages_;
    is_checkpointing_ = true;
    wants_checkpoint_.notify_one();
  }
}

void Journal::checkpoint_until_stopped() {
  std::unique_lock lock(mutex_);
  while (true) {
    wants_checkpoint_.wait(lock, [&] { return has_written_all_ || is_checkpointing_; });
    if (has_written_all_) return;
    lock.unlock();
    checkpointer_->checkpoint();
    lock.lock();
    is_checkpointing_ = false;
    checkpointed_.notify_one();
  }
}

}  // namespace tael::decision
