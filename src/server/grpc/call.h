#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "net/event_loop.h"
#include "server/grpc/rpc.h"

namespace tael::server::grpc {

using HeaderList = std::vector<std::pair<std::string_view, std::string>>;

// The trailers that end a call with this status.
HeaderList trailers_for(const Status& status);

// One gRPC call: from the bytes of an HTTP/2 stream to messages, through a method, and back to
// bytes. Replies leave in the order of their requests. It lives on its connection's thread.
class Call {
 public:
  // Returns what a message that has to wait calls when it is done, on the loop's thread. That keeps
  // the connection alive, and calls advance() if this call is still there.
  using MakeWaker = std::function<std::function<void()>()>;

  // All the calls of a connection have one `upload`.
  Call(Service& service, net::EventLoop& loop, UploadBudget::Share& upload, MakeWaker make_waker);
  // Cancels what is still queued.
  ~Call();

  void add_header(std::string_view name, std::string_view value);
  void begin(bool on_loopback);
  void add_input(std::string_view bytes);
  void end_input() { input_ended_ = true; }

  // Handles the messages that have come, and collects the replies that are ready.
  void advance();

  // Ends the call once the replies that it owes have gone. It takes no more messages.
  void fail(Status status);
  // Fails a message that is too slow to come. Once draining, a stream ends after the messages that
  // have begun to arrive.
  void check_progress(TimePoint now, bool draining);

  // Whether the peer may be let send more.
  bool wants_input() const;

  std::string_view output() const { return std::string_view(output_).substr(sent_); }
  void consume_output(size_t bytes);
  // How it ended, once all its output has been collected.
  const Status* result() const { return ending_ && jobs_.empty() ? &*ending_ : nullptr; }

 private:
  struct Job;

  Status admit(bool on_loopback);
  void collect_replies();
  // Returns how many bytes it has taken: none until the message is whole.
  size_t take_message(std::string_view bytes);
  void handle(std::string_view message);

  Service& service_;
  net::EventLoop& loop_;
  MakeWaker make_waker_;
  net::Headers headers_;
  size_t header_bytes_ = 0;
  const Method* method_ = nullptr;
  Caller caller_;

  std::string input_;
  UploadBudget::Share& upload_;  // It counts `input_`.
  TimePoint awaited_since_;      // Of the message that is on its way.
  bool input_ended_ = false;
  std::optional<int64_t> bytes_to_last_;  // While draining: no message that starts beyond is taken.
  std::deque<std::shared_ptr<Job>> jobs_;
  std::string output_;
  size_t sent_ = 0;
  std::optional<Status> ending_;
};

}  // namespace tael::server::grpc
