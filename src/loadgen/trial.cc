#include "loadgen/trial.h"

#include <algorithm>
#include <cmath>
#include <random>

namespace tael::loadgen {
namespace {

using namespace std::chrono_literals;

constexpr Duration kCheckEvery = 50ms;
constexpr double kSecondsOpenedAhead = 0.02;
constexpr Duration kTimeToAccept = 100us;  // For each connection.

// The times at which requests are due. Those that are overdue take no memory.
class Timetable {
 public:
  Timetable(const Load& load, TimePoint start) : load_(load), start_(start) {}

  // kNever after the last.
  TimePoint next() const {
    const Duration offset = from_seconds(offset_);
    return offset < load_.length ? start_ + offset : kNever;
  }

  void advance() {
    if (++taken_ % load_.burst != 0) return;
    offset_ =
        load_.poisson ? offset_ + gap_(random_) * load_.burst / load_.rate : taken_ / load_.rate;
  }

 private:
  const Load& load_;
  TimePoint start_;
  double offset_ = 0;
  int64_t taken_ = 0;
  std::mt19937_64 random_;
  std::exponential_distribution<> gap_;
};

class Trial {
 public:
  Trial(const Target& target, std::span<const std::string> requests, const Load& load)
      : target_(target),
        requests_(requests),
        load_(load),
        address_(net::Address::resolve(target.url.host, target.url.port)) {
    // Connecting is slow. Begun after a hiccup, it would put the load further behind, and need
    // more.
    const double ahead = load.rate > 0 ? load.burst + load.rate * kSecondsOpenedAhead : HUGE_VAL;
    while (clients_.size() < std::min<double>(load.connections, ahead)) connect();
  }

  Outcome run() {
    start_ = Clock::now() + kTimeToAccept * std::ssize(clients_);
    timetable_.emplace(load_, start_);
    pacer_.set(start_);
    checker_.set(start_ + kCheckEvery);
    loop_.run();
    outcome_.elapsed = std::max(last_answer_ - start_, load_.length);
    return outcome_;
  }

 private:
  void connect() {
    const net::TlsContext* tls = target_.tls ? &*target_.tls : nullptr;
    clients_.push_back(net::HttpClient::connect(loop_, address_, tls, target_.url.host));
    idle_.push_back(clients_.back().get());
  }

  net::HttpClient* take_client() {
    while (!idle_.empty() && !idle_.back()->is_idle()) idle_.pop_back();
    if (idle_.empty() && in_flight_ < load_.connections) connect();
    if (idle_.empty()) return nullptr;
    net::HttpClient* client = idle_.back();
    idle_.pop_back();
    return client;
  }

  TimePoint next_due(TimePoint now) const {
    if (load_.rate > 0) return timetable_->next();
    return now - start_ < load_.length ? std::max(now, start_) : kNever;
  }

  void take_due() {
    ++outcome_.requests;
    if (load_.rate > 0) timetable_->advance();
  }

  void send_due() {
    if (std::exchange(sending_, true)) return;  // A send that fails calls back at once.
    const TimePoint now = Clock::now();
    for (int sent = 0; next_due(now) <= now && sent < load_.connections;) {
      const TimePoint due = next_due(now);
      if (now - due > target_.timeout) {
        take_due();
        ++outcome_.failures["never sent, for want of a free connection"];
        continue;
      }
      net::HttpClient* client = take_client();
      if (client == nullptr) break;
      take_due();
      ++sent;
      ++in_flight_;
      client->send(
          requests_[sent_++ % requests_.size()], due + target_.timeout,
          [this, client, due](const net::HttpMessage* reply) { finish(*client, due, reply); });
    }
    sending_ = false;
    const TimePoint due = next_due(now);
    if (due == kNever && in_flight_ == 0) loop_.stop();
    if (due != kNever && in_flight_ < load_.connections && std::exchange(pacer_time_, due) != due)
      pacer_.set(due);
  }

  void finish(net::HttpClient& client, TimePoint due, const net::HttpMessage* reply) {
    --in_flight_;
    if (reply != nullptr && reply->status == 200) {
      last_answer_ = Clock::now();
      outcome_.latencies.add(last_answer_ - due);
      outcome_.within_goal += last_answer_ - due <= load_.goal ? 1 : 0;
    } else {
      ++outcome_.failures[reply != nullptr ? std::to_string(reply->status) : client.failure()];
    }
    if (client.is_idle()) idle_.push_back(&client);
    send_due();
  }

  void pace() {
    pacer_time_ = kNever;
    send_due();
  }

  // Posted tasks run between the loop's rounds, when it is safe to destroy a connection.
  void check() {
    for (const auto& client : std::vector(clients_)) client->check_deadline();
    std::erase_if(idle_, [](const net::HttpClient* client) { return !client->is_open(); });
    std::erase_if(clients_, [](const auto& client) { return !client->is_open(); });
    checker_.set(loop_.time() + kCheckEvery);
    send_due();
  }

  const Target& target_;
  std::span<const std::string> requests_;
  const Load& load_;
  const net::Address address_;

  net::EventLoop loop_;
  net::Timer pacer_{loop_, [this] { pace(); }};
  net::Timer checker_{loop_, [this] { loop_.post([this] { check(); }); }};
  TimePoint pacer_time_ = kNever;
  std::vector<std::shared_ptr<net::HttpClient>> clients_;
  std::vector<net::HttpClient*> idle_;

  TimePoint start_;
  TimePoint last_answer_;
  std::optional<Timetable> timetable_;
  size_t sent_ = 0;
  int in_flight_ = 0;
  bool sending_ = false;
  Outcome outcome_;
};

}  // namespace

Outcome run_trial(const Target& target, std::span<const std::string> requests, const Load& load) {
  return Trial(target, requests, load).run();
}

}  // namespace tael::loadgen
