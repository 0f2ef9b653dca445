#include "decision/log/writer.h"

#include <thread>

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"
#include "decision/features/wall_clock.h"

namespace tael::decision {
namespace {

// SQLite's lock is not fair, and a busy server would hold it for ever. Whoever has this one is the
// only one waiting for that, and so goes next.
class NextInLine {
 public:
  explicit NextInLine(const net::Descriptor& lock) : lock_(lock) { flock(lock.number(), LOCK_EX); }
  ~NextInLine() { flock(lock_.number(), LOCK_UN); }

 private:
  const net::Descriptor& lock_;
};

}  // namespace

void LogTransaction::append(Entry& entry, bool has_scores) {
  if (last_sequence_ < 0) {
    Rows last = database.query("SELECT seq, hash, recorded FROM log ORDER BY seq DESC LIMIT 1");
    last_sequence_ = last.next() ? last.integer(0) : 0;
    if (last_sequence_ > 0) {
      last_hash_ = last.bytes(1);
      last_recorded_ = last.integer(2);
    }
  }
  if (std::exchange(last_recorded_, entry.recorded) > entry.recorded + WallClock::kLargestDrift)
    write_setting(database, "latest_recorded", std::to_string(latest_recorded(database)));
  entry.sequence = ++last_sequence_;
  last_hash_ = entry.hash = entry.compute_hash(last_hash_).view();
  database.run("INSERT INTO log (" TAEL_ENTRY_COLUMNS
               ", has_scores) VALUES (?,?,0,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)",
               entry.sequence, static_cast<int64_t>(entry.kind), entry.recorded, entry.time,
               entry.decision, entry.version, entry.tenant, entry.id_key, entry.answer_size,
               Blob{entry.customer}, Blob{entry.request}, Blob{entry.salt}, Blob{entry.digest},
               Blob{entry.hash}, Blob{entry.body}, Blob{entry.events}, int64_t{has_scores});
  if (entry.is_unshared) database.run("INSERT INTO unshared VALUES (?)", entry.sequence);
}

void LogTransaction::append_note(std::string json) {
  Entry note{.kind = EntryKind::Note, .body = std::move(json)};
  note.stamp();
  append(note);
}

int64_t latest_recorded(Database& database) {
  // Requests that run side by side are appended a little out of the order of their times.
  const std::optional<int64_t> lately = database.integer(
      "SELECT max(recorded) FROM (SELECT recorded FROM log ORDER BY seq DESC LIMIT 1024)");
  return std::max(read_number_setting(database, "latest_recorded"), lately).value_or(0);
}

Writer::Writer(const StateFolder& folder)
    : health_(folder.health()), database_(folder.connect()), turn_(folder.open_lock_file("turn")) {}

void Writer::transact(FunctionRef<void(LogTransaction&)> work) {
  health_.require_running();
  {
    const NextInLine turn(turn_);
    database_->run("BEGIN IMMEDIATE");
  }
  try {
    LogTransaction transaction(*database_);
    work(transaction);
    database_->run("COMMIT");
  } catch (...) {
    database_->roll_back();
    throw;
  }
  // A commit to a file that has been removed succeeds, and is lost.
  health_.check_files();
  health_.require_running();
}

void Writer::flush_old_pages() {
  const TimePoint give_up = Clock::now() + std::chrono::minutes(2);
  for (; Clock::now() < give_up; std::this_thread::sleep_for(std::chrono::milliseconds(100))) {
    database_->checkpoint();
    const NextInLine turn(turn_);
    // A server's own checkpoint may be under way, and none follows while it cannot commit.
    const TimePoint let_go = Clock::now() + std::chrono::milliseconds(50);
    for (; Clock::now() < let_go; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
      if (database_->empty_write_ahead_log()) return;
    }
  }
  fail(ErrorCode::Unavailable,
       "a reader, such as a backup, still holds the old pages: run this again when it has ended");
}

ChangeCounter::ChangeCounter(const StateFolder& folder) {
  const net::Descriptor file = folder.open_lock_file("changes");
  errno = posix_fallocate(file.number(), 0, sizeof *count_);
  void* mapped = errno != 0 ? MAP_FAILED
                            : mmap(nullptr, sizeof *count_, PROT_READ | PROT_WRITE, MAP_SHARED,
                                   file.number(), 0);
  if (mapped == MAP_FAILED) fail_from_errno("write in", folder.path());
  count_ = static_cast<std::atomic<uint64_t>*>(mapped);
}

ChangeCounter::~ChangeCounter() { munmap(count_, sizeof *count_); }

}  // namespace tael::decision
