#include "net/network.h"

#include <cerrno>
#include <thread>
#include <unordered_map>

#include <pthread.h>
#include <sys/epoll.h>

#include "base/short_slices.h"

namespace tael::net {
namespace {

constexpr Duration kCheckEvery = std::chrono::milliseconds(100);
constexpr int kMostAcceptedAtOnce = 64;

}  // namespace

class Network::Thread {
 public:
  EventLoop& loop() { return loop_; }

  void start() {
    thread_ = std::thread([this] {
      pthread_setname_np(pthread_self(), "tael-network");
      ask_for_short_slices();
      loop_.run();
    });
  }

  void stop() {
    if (!thread_.joinable()) return;
    loop_.post([this] { loop_.stop(); });
    thread_.join();
  }

  void adopt(const std::shared_ptr<Connection>& connection, bool turned_away) {
    if (connections_.empty()) deadline_timer_.set(loop_.time() + kCheckEvery);
    connections_[connection.get()] = connection;
    connection->open(
        [this, key = connection.get()] { loop_.post([this, key] { connections_.erase(key); }); });
    if (turned_away) connection->turn_away();
    if (draining_) connection->drain();
  }

  void drain() {
    draining_ = true;
    for (const auto& [key, connection] : connections_) connection->drain();
  }

 private:
  void check_deadlines() {
    for (const auto& [key, connection] : connections_) connection->check_deadline();
    if (!connections_.empty()) deadline_timer_.set(loop_.time() + kCheckEvery);
  }

  EventLoop loop_;
  Timer deadline_timer_{loop_, [this] { check_deadlines(); }};
  std::unordered_map<Connection*, std::shared_ptr<Connection>> connections_;
  bool draining_ = false;
  std::thread thread_;
};

class Network::Listener final : public Watcher {
 public:
  Listener(Network& network, Descriptor socket, std::optional<TlsContext> tls,
           ConnectionFactory factory)
      : network_(network),
        loop_(network.threads_[0]->loop()),
        socket_(std::move(socket)),
        tls_(std::move(tls)),
        factory_(std::move(factory)) {
    loop_.watch(socket_, EPOLLIN, *this);
  }

  std::unique_ptr<Connection> make_connection(EventLoop& loop, Descriptor socket) const {
    return factory_(loop, Transport(std::move(socket), tls_ ? &*tls_ : nullptr));
  }

  // Those that have connected already are served.
  void close() {
    while (accept_one()) {
    }
    loop_.forget(socket_);
    socket_ = Descriptor();
  }

 private:
  void on_ready(uint32_t /*events*/) override {
    for (int i = 0; i < kMostAcceptedAtOnce && accept_one(); ++i) {
    }
  }

  bool accept_one() {
    Descriptor socket = accept_from(socket_);
    if (socket) {
      network_.hand_over(std::move(socket), *this);
      return true;
    }
    if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
      loop_.change(socket_, 0, *this);  // Or it would spin until a descriptor is free.
      retry_.set(loop_.time() + kCheckEvery);
    }
    return false;
  }

  Network& network_;
  EventLoop& loop_;
  Descriptor socket_;
  std::optional<TlsContext> tls_;
  ConnectionFactory factory_;
  Timer retry_{loop_, [this] {
                 if (socket_) loop_.change(socket_, EPOLLIN, *this);
               }};
};

Network::Network(int threads, int64_t max_connections) : max_connections_(max_connections) {
  for (int i = 0; i < threads; ++i) threads_.push_back(std::make_unique<Thread>());
}

Network::~Network() {
  for (const auto& thread : threads_) thread->stop();
}

void Network::listen(Descriptor socket, std::optional<TlsContext> tls, ConnectionFactory factory) {
  listeners_.push_back(
      std::make_unique<Listener>(*this, std::move(socket), std::move(tls), std::move(factory)));
}

void Network::start(const std::function<void(Duration, TimePoint)>& on_waiting) {
  for (const auto& thread : threads_) {
    thread->loop().on_waiting = on_waiting;
    thread->start();
  }
}

void Network::hand_over(Descriptor accepted, const Listener& listener) {
  const bool turned_away = connections() >= max_connections_;
  count(+1);
  const auto socket = std::make_shared<Descriptor>(std::move(accepted));
  Thread& thread = *threads_[next_thread_++ % threads_.size()];
  thread.loop().post([this, &thread, &listener, socket, turned_away] {
    std::unique_ptr<Connection> connection;
    try {
      connection = listener.make_connection(thread.loop(), std::move(*socket));
    } catch (const std::exception&) {
      return count(-1);
    }
    const auto destroy = [this](Connection* gone) {
      delete gone;
      count(-1);
    };
    thread.adopt({connection.release(), destroy}, turned_away);
  });
}

void Network::count(int change) {
  const std::lock_guard lock(mutex_);
  connections_ += change;
  if (connections_ == 0) emptied_.notify_all();
}

int64_t Network::connections() const {
  const std::lock_guard lock(mutex_);
  return connections_;
}

bool Network::drain(Duration patience) {
  count(+1);  // For those that the listeners have yet to accept.
  threads_[0]->loop().post([this] {
    for (const auto& listener : listeners_) listener->close();
    for (const auto& thread : threads_) thread->loop().post([&thread] { thread->drain(); });
    count(-1);
  });
  std::unique_lock lock(mutex_);
  return emptied_.wait_for(lock, patience, [this] { return connections_ == 0; });
}

}  // namespace tael::net
