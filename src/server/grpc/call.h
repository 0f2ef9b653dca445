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

// One gRPC call: from the bytes of an HTTP/2 stream to messages, through a method, and back to
// bytes. Replies leave in the order of their requests. It lives on its connection's thread.
class Call {
 public:
  // Returns what a message that has to wait calls when it is done, on the loop's thread. That keeps
  // the connection alive, and calls advance() if this call is still there.
  using MakeWaker = std::function<std::function<void()>()>;

  // All the calls of a connection have one `upload`.
  Call(Frontend& frontend, net::EventLoop& loop, UploadBudget::Share& upload, MakeWaker make_waker);
  // Cancels what is still queued.
  ~Call();

  void add_header(std::string_view name, std::string_view value);
  void begin(const Peer& peer);
  void add_input(std::string_view bytes);
  void end_input() { input_ended_ = true; }

  // Handles the messages that have come, and collects the replies that are ready.
  void advance();

  // Ends the call once the replies that it owes have gone. It takes no more messages.
  void fail(Status status);
  // To be called every so often. It ends a call whose grpc-timeout has passed or whose message is
  // too slow to come, and lets a watch look again. Once draining, a stream ends after the messages
  // that have begun to arrive.
  void check_progress(TimePoint now, bool draining);

  // Whether the peer may be let send more.
  bool wants_input() const;

  std::string_view output() const { return std::string_view(output_).substr(sent_); }
  void consume_output(size_t bytes);
  // Whether it has ended, and all its output has been collected.
  bool has_ended() const { return ending_ && jobs_.empty(); }
  // 200, unless the request is not gRPC at all.
  int http_status() const { return http_status_; }
  // They say how it has ended.
  HeaderList trailers() const;

 private:
  struct Job;

  Status admit(const Peer& peer);
  bool is_kind(Method::Kind kind) const { return method_ != nullptr && method_->kind == kind; }
  void cancel_jobs();
  void collect_replies();
  // Returns how many bytes it has taken: none until the message is whole.
  size_t take_message(std::string_view bytes);
  void handle(std::string_view message);

  Frontend& frontend_;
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
  bool timed_out_ = false;
  int http_status_ = 200;

  std::optional<std::string> watched_;  // The message of a watch, and the last answer to it.
  std::optional<std::string> last_seen_;
};

}  // namespace tael::server::grpc
