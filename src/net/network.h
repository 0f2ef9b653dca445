#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "net/connection.h"
#include "net/socket.h"

// This folder moves bytes, and knows nothing of models. A few threads each run an EventLoop, which
// waits for any of its sockets to be ready and never blocks on one. A Connection belongs to one
// loop for life, so it needs no lock. It buffers what comes and goes through a Transport, which
// hides whether there is TLS, and a protocol derives from it to make sense of the bytes. Another
// thread that has an answer for a connection posts a task to its loop.
//
// The Network below accepts connections and deals them out to the loops.

namespace tael::net {

// A server's listening sockets, and the threads that share out its connections.
class Network {
 public:
  using ConnectionFactory = std::function<std::unique_ptr<Connection>(EventLoop&, Transport)>;

  Network(int threads, int64_t max_connections);
  // Unless drain() has succeeded, nothing may be waiting to post to a connection.
  ~Network();

  // Takes what listen_on() gives. Connections wait until start().
  void listen(Descriptor socket, std::optional<TlsContext> tls, ConnectionFactory factory);
  // Each thread calls `on_waiting` as EventLoop describes.
  void start(const std::function<void(Duration, TimePoint)>& on_waiting);

  // Stops accepting, and waits until every connection has finished its work and gone. Returns
  // false if that takes longer than `patience`.
  bool drain(Duration patience);

  int64_t connections() const;

 private:
  class Thread;
  class Listener;

  void hand_over(Descriptor accepted, const Listener& listener);
  void count(int change);

  const int64_t max_connections_;
  mutable std::mutex mutex_;
  std::condition_variable emptied_;
  int64_t connections_ = 0;  // Until it is destroyed, a closed one counts too.

  std::vector<std::unique_ptr<Thread>> threads_;
  std::vector<std::unique_ptr<Listener>> listeners_;  // All on the first thread.
  size_t next_thread_ = 0;
};

}  // namespace tael::net
