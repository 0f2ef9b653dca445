#include "decision/log/journal.h"

#include <future>

#include "base/error.h"

namespace tael::decision {
namespace {

// Starting the write-ahead log afresh holds commits up for two or three syncs, so it is done
// seldom.
constexpr int kCheckpointPages = 128 << 10;

Status not_recorded(std::string_view why) {
  return {Status::Unavailable,
          fmt::format("nothing was decided, as it could not be recorded: {}", why),
          std::chrono::seconds(1)};
}

}  // namespace

Journal::Journal(const StateFolder& folder)
    : writer_(folder), checkpointer_(folder.connect()), next_checkpoint_(kCheckpointPages) {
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
  wants_checkpoint_.notify_one();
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
    if (waiting_.empty()) return;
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
  std::unique_lock lock(mutex_);
  if (log_pages_ < kCheckpointPages) next_checkpoint_ = kCheckpointPages;
  if (checkpoint_ == Checkpoint::NearlyDone) {
    checkpoint_ = Checkpoint::Idle;
    lock.unlock();
    writer_.database().checkpoint();
    // A long reader, such as a backup, may keep it from starting again.
    next_checkpoint_ = log_pages_ + kCheckpointPages / 8;
  } else if (checkpoint_ == Checkpoint::Idle && log_pages_ >= next_checkpoint_) {
    checkpoint_ = Checkpoint::Wanted;
    wants_checkpoint_.notify_one();
  }
}

void Journal::checkpoint_until_stopped() {
  std::unique_lock lock(mutex_);
  while (true) {
    wants_checkpoint_.wait(lock, [&] { return stopping_ || checkpoint_ == Checkpoint::Wanted; });
    if (stopping_) return;
    lock.unlock();
    for (int pass = 0; pass < 3; ++pass) checkpointer_->checkpoint();  // Each is shorter.
    lock.lock();
    checkpoint_ = Checkpoint::NearlyDone;
  }
}

}  // namespace tael::decision
