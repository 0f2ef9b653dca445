#include "decision/shipping/shipper.h"

#include <pthread.h>

#include "base/hex.h"
#include "base/status.h"
#include "decision/features/wall_clock.h"
#include "decision/log/reader.h"

namespace tael::decision {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kPositionPrefix = "shipped to ";
constexpr size_t kMostBytesInBatch = 32 << 20;

}  // namespace

std::vector<std::string> sinks_of(const StateFolder& folder) {
  std::vector<std::string> addresses;
  for (const auto& [address, position] : read_settings_below(*folder.connect(), kPositionPrefix))
    addresses.push_back(address);
  return addresses;
}

ShippingCursor::ShippingCursor(const StateFolder& folder, SinkOptions options)
    : folder_(folder),
      options_(std::move(options)),
      address_(sink_address(options_)),
      writer_(folder) {
  const std::string setting = std::string(kPositionPrefix) + address_;
  writer_.transact([&](LogTransaction& transaction) {
    log_ = read_setting(transaction.database, "log id").value_or(to_hex(random_bytes(8)));
    write_setting(transaction.database, "log id", log_);
    position_ = noted_ = read_number_setting(transaction.database, setting).value_or(0);
    write_setting(transaction.database, setting, std::to_string(position_));
  });
  measure_lag();
}

void ShippingCursor::note_position() {
  if (noted_ == position_) return;
  writer_.transact([&](LogTransaction& transaction) {
    write_setting(transaction.database, std::string(kPositionPrefix) + address_,
                  std::to_string(position_));
  });
  noted_ = position_;
}

int64_t ShippingCursor::measure_lag() {
  Database& database = writer_.database();
  const int64_t after = std::max(position_, expired_through(database));
  oldest_waiting_ =
      database.integer("SELECT recorded FROM log WHERE seq > ? ORDER BY seq LIMIT 1", after)
          .value_or(0);
  return waiting_ = std::max<int64_t>(last_sequence(database) - after, 0);
}

ShippingCursor::Lag ShippingCursor::lag() const {
  const int64_t oldest = oldest_waiting_;
  const int64_t age = oldest != 0 ? std::max<int64_t>(wall_time() - oldest, 0) : 0;
  return {waiting_, static_cast<double>(age) / 1e6};
}

bool ShippingCursor::ship_batch(bool hurries) {
  try {
    return try_batch(hurries);
  } catch (...) {
    sink_.reset();
    throw;
  }
}

bool ShippingCursor::try_batch(bool hurries) {
  measure_lag();
  // A sink can lose its last entries, as a database does that fails over to a standby.
  if (sink_ == nullptr || Clock::now() > checked_at_ + 10s) {
    if (sink_ == nullptr) sink_ = open_sink(options_, folder_, log_);
    position_ = sink_->position(position_);
    checked_at_ = Clock::now();
    note_position();
  }
  const Sink::Pace pace = sink_->pace();
  const int64_t waiting = measure_lag();
  const bool is_due = hurries || Clock::now() >= shipped_at_ + pace.gathers_for ||
                      std::cmp_greater_equal(waiting, pace.most_entries);
  if (waiting == 0 || !is_due) return false;

  std::vector<ShippedEntry> batch;
  size_t bytes = 0;
  EntryCursor cursor(writer_.database());
  for (cursor.skip_through(position_);
       cursor.peek() != nullptr && batch.size() < pace.most_entries && bytes < kMostBytesInBatch;
       cursor.advance())
    bytes += batch.emplace_back(*cursor.peek(), folder_).entry.body.size();
  if (batch.empty()) return false;
  sink_->ship(batch);
  position_ = batch.back().entry.sequence;
  // A batch that was cut short by its size leaves the next one due.
  const bool has_more = std::ssize(batch) < waiting;
  if (!has_more) shipped_at_ = Clock::now();
  if (!pace.knows_position) note_position();
  measure_lag();
  return has_more;
}

int64_t ShippingCursor::ship_all() {
  const int64_t last = last_sequence(writer_.database());
  while (ship_batch(true) && position_ < last) continue;
  note_position();
  return position_;
}

void ShippingCursor::expire(int64_t now) {
  std::unique_ptr<Sink> sink = std::move(sink_);  // So that it is dropped if it throws.
  if (sink != nullptr) sink->expire(now);
  sink_ = std::move(sink);
}

Shipper::Shipper(const StateFolder& folder, SinkOptions options, Health::Warn warn)
    : cursor_(folder, std::move(options)),
      warn_(std::move(warn)),
      thread_([this] { ship_until_stopped(); }) {}

Shipper::~Shipper() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  wake_.notify_one();
}

bool Shipper::try_step(FunctionRef<void()> step) {
  const Status status = attempt(step);
  is_failing_ = !status.ok();
  if (std::exchange(problem_, status.message) != status.message) {
    warn_(status.ok()
              ? fmt::format("the log is shipped to {} again", address())
              : fmt::format("the log cannot be shipped to {}: {}", address(), status.message));
  }
  return status.ok();
}

void Shipper::ship_until_stopped() {
  pthread_setname_np(pthread_self(), "tael-shipper");
  for (bool has_more = false;;) {
    const bool went_well = try_step([&] {
      has_more = cursor_.ship_batch(false);
      if (const int64_t now = expire_at_.exchange(0)) cursor_.expire(now);
    });
    std::unique_lock lock(mutex_);
    const auto pause = !went_well ? 1000ms : has_more ? 0ms : 100ms;
    if (wake_.wait_for(lock, pause, [&] { return stopping_; })) break;
  }
  if (is_failing_ || !try_step([&] { cursor_.ship_all(); }))
    warn_(fmt::format("keep this state folder: {} lacks some of its log", address()));
}

}  // namespace tael::decision
