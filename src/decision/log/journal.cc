#include "decision/log/journal.h"

#include <future>

#include <pthread.h>

#include "base/error.h"
#include "base/short_slices.h"

namespace tael::decision {
namespace {

// The larger the backlog, the more postings share a page. This many take about 10 MB.
constexpr size_t kMostUnfiled = 64 << 10;
// Few enough that a commit is hardly the slower for them.
constexpr size_t kPostingsInSlice = 16;
// A backlog that is not full is filed in about this time, so light traffic keeps it small.
constexpr std::chrono::duration<double> kPassTime(10);
// After this long with no write, the whole backlog is filed.
constexpr auto kIdleTime = std::chrono::seconds(1);

// How often a journal with no writes checks its files, and tries the disk again if that is failing.
constexpr auto kCheckInterval = std::chrono::milliseconds(200);

// It never says that nothing was decided. A commit that failed may be in the write-ahead log for
// all that, and come back after a crash, and a shared store may have the answer.
Status not_recorded(std::string_view why) {
  return {Status::Unavailable,
          fmt::format("it could not be recorded for certain, so send it again with the same id: {}",
                      why),
          std::chrono::seconds(1)};
}

}  // namespace

Journal::Journal(const StateFolder& folder, bool files)
    : health_(folder.health()),
      writer_(folder),
      backlog_(writer_.database()),
      files_(files),
      checkpointer_(folder, writer_.database()) {
  writer_.database().run_script("PRAGMA cache_size = -8192");
  file_all();
  thread_ = std::jthread([this] { write_until_stopped(); });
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

void Journal::write_now(std::function<void(LogTransaction&)> apply) {
  const auto result = std::make_shared<std::promise<Status>>();
  submit(epoch(),
         {std::move(apply), [result](const Status& status) { result->set_value(status); }});
  const Status status = result->get_future().get();
  if (!status.ok()) throw Error(ErrorCode::Unavailable, status.message);
}

void Journal::write_until_stopped() {
  pthread_setname_np(pthread_self(), "tael-journal");
  ask_for_short_slices();
  std::vector<Write> group;
  for (bool is_idle = false;; group.clear()) {
    std::unique_lock lock(mutex_);
    const auto is_called = [&] { return stopping_ || !waiting_.empty(); };
    const bool has_filing =
        files_ && !is_failing() && backlog_.filed_through() < backlog_.followed_through();
    if (!has_filing || !is_idle)
      has_writes_.wait_for(lock, has_filing ? Duration(kIdleTime) : kCheckInterval, is_called);
    is_idle = waiting_.empty();
    if (is_idle && stopping_) break;
    std::swap(group, waiting_);
    const uint64_t last = submitted_;
    lock.unlock();
    if (is_idle && !has_filing && (!is_failing() || health_.has_stopped())) {
      health_.check_files();
      continue;
    }
    commit(group, last);
    checkpointer_.tend();
  }
  file_all();
}

// A failure loses nothing, and the next commit reports it.
void Journal::file_all() {
  if (files_) attempt([&] { file_backlog(writer_, backlog_); });
}

size_t Journal::postings_to_file(size_t writes) {
  constexpr size_t kLargestSlice = 16 * kPostingsInSlice;
  if (!files_) return 0;
  if (writes == 0) return kLargestSlice;
  const size_t size = backlog_.size();
  const TimePoint now = Clock::now();
  const auto due = static_cast<size_t>(size * ((now - last_filed_) / kPassTime));
  const size_t excess = size - std::min(size, kMostUnfiled);
  const size_t count = std::max(std::min(due, kLargestSlice), excess);
  // A commit that is late already, or shares the disk, leaves the filing to a later one if it can.
  const bool is_pressed = writes > 1 || checkpointer_.is_copying();
  if (count < (is_pressed ? kLargestSlice : kPostingsInSlice)) return 0;
  last_filed_ = now;
  return count;
}

void Journal::commit(std::vector<Write>& group, uint64_t last) {
  Status status = attempt([&] {
    if (checkpointer_.is_failing()) checkpointer_.retry();
    writer_.transact([&](LogTransaction& transaction) {
      // Only a commit that writes something shows that the disk works again.
      if (is_failing_) write_setting(transaction.database, "probe", std::to_string(epoch_));
      for (const Write& write : group) write.apply(transaction);
      backlog_.follow(transaction.database);
      if (const size_t count = postings_to_file(group.size()))
        backlog_.file(transaction.database, count);
    });
  });
  backlog_.settle(status.ok());
  if (is_failing_.exchange(!status.ok()) == status.ok() && !health_.has_stopped()) {
    health_.warn(status.ok()
                     ? "the log can be written again"
                     : "decisions are refused, as the log cannot be written: " + status.message);
  }
  if (status.ok()) {
    committed_ = last;
    ++commits_;
  } else {
    status = not_recorded(status.message);
    // It may let the write-ahead log start again in the room that it has.
    if (!health_.has_stopped()) attempt([&] { writer_.database().checkpoint(); });
    const std::lock_guard lock(mutex_);
    ++epoch_;
    for (Write& write : waiting_) group.push_back(std::move(write));
    waiting_.clear();
  }
  for (const Write& write : group) write.done(status);
}

}  // namespace tael::decision
