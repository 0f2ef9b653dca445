#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "decision/log/writer.h"
#include "decision/shipping/sink.h"

namespace tael::decision {

// A durable cursor over one state folder's log, for one sink. One thread at a time, but any may ask
// for the lag.
class ShippingCursor {
 public:
  // Notes the sink in the folder. It does not yet connect.
  ShippingCursor(const StateFolder& folder, SinkOptions options);

  const std::string& address() const { return address_; }

  // Ships one batch, if one is due or if it `hurries`. Returns whether more may wait. After it has
  // thrown, the next call connects again.
  bool ship_batch(bool hurries);
  // Ships all that the log has now, and returns the last entry.
  int64_t ship_all();
  void expire(int64_t now);

  struct Lag {
    int64_t entries = 0;
    double seconds = 0;  // Since the oldest of them was recorded.
  };
  Lag lag() const;

 private:
  bool try_batch(bool hurries);
  int64_t measure_lag();
  void note_position();

  const StateFolder folder_;
  const SinkOptions options_;
  const std::string address_;
  Writer writer_;
  std::string log_;
  std::unique_ptr<Sink> sink_;
  int64_t position_ = 0;
  int64_t noted_ = 0;
  TimePoint checked_at_;  // When the sink was last asked for its position.
  TimePoint shipped_at_ = Clock::now();
  std::atomic<int64_t> waiting_ = 0;
  std::atomic<int64_t> oldest_waiting_ = 0;
};

// Keeps a cursor moving, on a thread of its own.
class Shipper {
 public:
  // `warn` hears when the sink begins to fail, and when it stops.
  Shipper(const StateFolder& folder, SinkOptions options, Health::Warn warn);
  // Ships what is left, unless the sink is failing.
  ~Shipper();

  const std::string& address() const { return cursor_.address(); }
  ShippingCursor::Lag lag() const { return cursor_.lag(); }
  bool is_failing() const { return is_failing_; }
  // Has the sink apply its retentions soon, as of this time.
  void expire(int64_t now) { expire_at_ = now; }

 private:
  void ship_until_stopped();
  // Returns whether the step went well.
  bool try_step(FunctionRef<void()> step);

  ShippingCursor cursor_;
  const Health::Warn warn_;
  std::string problem_;
  std::atomic<bool> is_failing_ = false;
  std::atomic<int64_t> expire_at_ = 0;

  std::mutex mutex_;
  std::condition_variable wake_;
  bool stopping_ = false;
  std::jthread thread_;
};

// The addresses of the sinks that a folder's log has been shipped to.
std::vector<std::string> sinks_of(const StateFolder& folder);

}  // namespace tael::decision
