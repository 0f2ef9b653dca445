#include "decision/log/checkpointer.h"

#include "base/status.h"

namespace tael::decision {
namespace {

// The write-ahead log is copied in small steps, as a large one would keep the disk from commits.
constexpr int kPagesInStep = 40;
// Starting it afresh holds commits up for two or three syncs, so that is done seldom.
constexpr int kPagesInRound = 8 << 10;

}  // namespace

Checkpointer::Checkpointer(const StateFolder& folder, Database& writer)
    : writer_(writer), copier_(folder.connect()) {
  writer_.watch_write_ahead_log(&pages_);
  copier_->integer("PRAGMA user_version");  // Until it has read, it knows of no log.
  thread_ = std::jthread([this] { copy_until_stopped(); });
}

Checkpointer::~Checkpointer() {
  writer_.watch_write_ahead_log(nullptr);
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  changed_.notify_all();
}

// The other thread copies the bulk. The log starts again only once all is copied, so this one
// copies the little that came meanwhile, between two commits.
void Checkpointer::tend() {
  if (pages_ < step_began_at_) step_began_at_ = round_began_at_ = 0;
  const int in_round = pages_ - round_began_at_;
  const bool is_overdue = in_round >= 2 * kPagesInRound;
  const bool has_a_step = pages_ - step_began_at_ >= kPagesInStep;
  std::unique_lock lock(mutex_);
  // If that thread cannot keep up, commits must wait for it, or the log would grow without end.
  if (is_overdue) changed_.wait(lock, [&] { return !is_copying_; });
  if (is_copying_) return;
  if (is_overdue || (in_round >= kPagesInRound && !has_a_step)) {
    lock.unlock();
    copy_with(writer_);
    // A reader may keep it from starting again, so the next try comes soon.
    step_began_at_ = pages_;
    round_began_at_ = pages_ - kPagesInRound * 7 / 8;
  } else if (has_a_step) {
    step_began_at_ = pages_;
    is_copying_ = true;
    lock.unlock();
    changed_.notify_all();
  }
}

void Checkpointer::retry() {
  writer_.checkpoint();
  is_failing_ = false;
}

void Checkpointer::copy_with(Database& database) {
  if (!attempt([&] { database.checkpoint(); }).ok()) is_failing_ = true;
}

void Checkpointer::copy_until_stopped() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return stopping_ || is_copying_; });
    if (stopping_) return;
    lock.unlock();
    copy_with(*copier_);
    lock.lock();
    is_copying_ = false;
    changed_.notify_all();
  }
}

}  // namespace tael::decision
