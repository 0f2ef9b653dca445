#include "server/grpc/call.h"

#include <cstring>

#include <arpa/inet.h>

#include "base/strings.h"
#include "net/compression.h"
#include "net/connection.h"

namespace tael::server::grpc {
namespace {

using namespace std::chrono_literals;

// Each message follows a byte that says whether it is compressed, and its length in 32 bits.
constexpr size_t kPrefixSize = 5;
constexpr size_t kMostUnanswered = 256;
constexpr size_t kLongestWatched = 1024;  // The message is kept for as long as the call lasts.
constexpr size_t kMostUnsent = 1 << 20;
constexpr int kDeadlineExceeded = 4;
constexpr size_t kLongestStatusMessage = 1024;  // Clients limit the size of trailers.

std::string percent_encode(std::string_view text) {
  std::string encoded;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<uint8_t>(text[i]);
    const bool outer_space = byte == ' ' && (i == 0 || i + 1 == text.size());
    if (byte < ' ' || byte > '~' || byte == '%' || outer_space)
      encoded += fmt::format("%{:02X}", byte);
    else
      encoded += text[i];
  }
  return encoded;
}

// Digits and a unit: "250m".
std::optional<Duration> parse_timeout(std::string_view text) {
  constexpr std::string_view kUnits = "HMSmun";
  constexpr double kSeconds[] = {3600, 60, 1, 1e-3, 1e-6, 1e-9};
  const size_t unit = text.empty() ? kUnits.npos : kUnits.find(text.back());
  if (unit == kUnits.npos) return std::nullopt;
  const std::optional<int64_t> count = net::parse_count(text.substr(0, text.size() - 1));
  return count ? std::optional(from_seconds(*count * kSeconds[unit])) : std::nullopt;
}

const Method* find_method(std::string_view path) {
  for (const std::span<const Method> group :
       {inference_methods(), decision_methods(), management_methods(), standard_methods()}) {
    for (const Method& method : group) {
      if (method.path == path) return &method;
    }
  }
  return nullptr;
}

}  // namespace

int grpc_status(Status::Code code) {
  switch (code) {
    case Status::Ok: return 0;
    case Status::Cancelled: return 1;
    case Status::InvalidArgument: return 3;
    case Status::NotFound: return 5;
    case Status::AlreadyExists: return 6;
    case Status::Forbidden: return 7;
    case Status::TooLarge:
    case Status::OverQuota: return 8;
    case Status::Unsupported: return 12;
    case Status::Unavailable: return 14;
    case Status::Unauthenticated: return 16;
    case Status::Internal: break;
  }
  return 13;
}

HeaderList Call::trailers() const {
  const Status& status = *ending_;
  const int code = timed_out_ ? kDeadlineExceeded : grpc_status(status.code);
  HeaderList trailers{{"grpc-status", std::to_string(code)}};
  if (!status.message.empty()) {
    const std::string_view message =
        std::string_view(status.message).substr(0, kLongestStatusMessage);
    trailers.emplace_back("grpc-message", percent_encode(message));
  }
  if (status.retry_after > 0ns) {
    const auto wait = std::chrono::ceil<std::chrono::milliseconds>(status.retry_after);
    trailers.emplace_back("grpc-retry-pushback-ms", std::to_string(wait.count()));
  }
  return trailers;
}

struct Call::Job final : Rpc {
  Job(Service& its_service, net::EventLoop& its_loop) : Rpc(its_service), loop(its_loop) {}

  void run(const Step& step) {
    Status failure = attempt([&] { step(*this); });
    if (!failure.ok()) outcome = std::move(failure);
  }

  void on_done() override {
    loop.post([this] {
      const std::shared_ptr<Job> self = std::move(waiting);
      service.queue_depth.add(-1, loop.time());
      run(std::exchange(next_step, nullptr));
      wake();
    });
  }

  net::EventLoop& loop;
  std::shared_ptr<Job> waiting;  // Itself, for as long as another thread has it.
  std::function<void()> wake;
};

Call::Call(Frontend& frontend, net::EventLoop& loop, UploadBudget::Share& upload,
           MakeWaker make_waker)
    : frontend_(frontend),
      loop_(loop),
      make_waker_(std::move(make_waker)),
      upload_(upload),
      awaited_since_(loop.time()) {}

Call::~Call() {
  cancel_jobs();
  upload_.grow(-std::ssize(input_));
}

void Call::cancel_jobs() {
  for (const std::shared_ptr<Job>& job : jobs_) job->cancelled = true;
  jobs_.clear();
}

void Call::add_header(std::string_view name, std::string_view value) {
  header_bytes_ += name.size() + value.size();
  if (header_bytes_ <= frontend_.limits.headers) headers_.add(name, value);
}

void Call::begin(const Peer& peer) {
  if (Status status = admit(peer); !status.ok()) fail(std::move(status));
}

Status Call::admit(const Peer& peer) {
  if (header_bytes_ > frontend_.limits.headers)
    return {Status::TooLarge, "the metadata is over " + format_bytes(frontend_.limits.headers)};
  // A client that does not speak gRPC, such as a probe, would take 200 for success.
  const bool is_grpc = headers_["content-type"].starts_with("application/grpc");
  if (!is_grpc || headers_[":method"] != "POST") {
    http_status_ = is_grpc ? 405 : 415;
    return {Status::Unsupported, "this port takes only gRPC: POST, with application/grpc"};
  }
  // The Host needs no check, as browsers speak HTTP/2 only with TLS.
  if (Status origin = frontend_.sites.check_origin(headers_); !origin.ok()) return origin;
  method_ = find_method(headers_[":path"]);
  if (method_ == nullptr) return {Status::Unsupported, "there is no such gRPC method"};
  if (!net::parse_encoding(headers_["grpc-encoding"]))
    return {Status::Unsupported, "messages may be compressed with gzip or deflate only"};
  if (const std::optional<Duration> timeout = parse_timeout(headers_["grpc-timeout"]))
    caller_.deadline = loop_.time() + *timeout;
  return frontend_.authorize(headers_, peer, method_->right, caller_.tenant);
}

void Call::add_input(std::string_view bytes) {
  if (ending_ || watched_) return;
  if (input_.empty()) awaited_since_ = loop_.time();
  input_ += bytes;
  if (!upload_.grow(std::ssize(bytes)))
    fail({Status::Unavailable, "too many large requests are arriving at once", 1s});
}

bool Call::wants_input() const {
  size_t unsent = output().size();
  for (const std::shared_ptr<Job>& job : jobs_) unsent += job->reply.size();  // Behind a slow one.
  return jobs_.size() < kMostUnanswered && unsent < kMostUnsent;
}

void Call::fail(Status status) {
  if (!ending_) ending_ = std::move(status);
}

void Call::advance() {
  collect_replies();
  if (method_ == nullptr) return;
  size_t taken = 0;
  while (!ending_ && !watched_ && wants_input()) {
    if (bytes_to_last_ && *bytes_to_last_ <= 0 && !(input_ended_ && taken == input_.size())) {
      fail({Status::Unavailable, "the server is shutting down"});
      break;
    }
    const size_t size = take_message(std::string_view(input_).substr(taken));
    taken += size;
    if (bytes_to_last_) *bytes_to_last_ -= static_cast<int64_t>(size);
    if (size == 0 && input_ended_) {
      const bool whole = is_kind(Method::Stream) && taken == input_.size();
      fail(whole ? Status()
                 : Status{Status::InvalidArgument, "the call ended before its message did"});
    }
    if (size == 0) break;
    if (is_kind(Method::Unary)) fail({});
    collect_replies();
  }
  if (taken > 0) awaited_since_ = loop_.time();
  if (ending_ || watched_) taken = input_.size();
  upload_.grow(-static_cast<int64_t>(taken));
  input_.erase(0, taken);
  if (input_.empty()) net::clear_and_trim(input_);
}

size_t Call::take_message(std::string_view bytes) {
  if (bytes.size() < kPrefixSize) return 0;
  uint32_t length = 0;
  std::memcpy(&length, bytes.data() + 1, sizeof length);
  length = ntohl(length);
  const int64_t limit = frontend_.limits.grpc_message;
  const auto too_large = [&] {
    fail({Status::TooLarge, "the message is over the limit of " + format_bytes(limit) +
                                ", which --grpc-max-input-size raises"});
    return 0;
  };
  if (length > limit) return too_large();
  if (bytes.size() - kPrefixSize < length) return 0;

  std::string_view message = bytes.substr(kPrefixSize, length);
  std::optional<std::string> inflated;
  if (bytes[0] != 0) {
    const Status status = attempt([&] { inflated = net::decompress(message, limit); });
    if (!status.ok()) fail(status);
    if (!inflated) return too_large();
    message = *inflated;
  }
  if (is_kind(Method::Watch)) {
    if (message.size() > kLongestWatched) {
      fail({Status::TooLarge, "a watch takes a message of up to " + format_bytes(kLongestWatched)});
      return 0;
    }
    watched_ = message;
  }
  handle(message);
  return kPrefixSize + length;
}

void Call::handle(std::string_view message) {
  const std::shared_ptr<Job> job =
      jobs_.emplace_back(std::make_shared<Job>(frontend_.service, loop_));
  job->caller = caller_;
  job->caller.received = Clock::now();
  job->headers = &headers_;
  job->request = message;
  job->run(method_->handle);
  if (job->next_step == nullptr) return;
  job->waiting = job;
  frontend_.service.queue_depth.add(+1, job->caller.received);
  job->wake = make_waker_();
}

void Call::collect_replies() {
  while (!jobs_.empty() && jobs_.front()->next_step == nullptr) {
    const std::shared_ptr<Job> job = std::move(jobs_.front());
    jobs_.pop_front();
    if (!job->outcome.ok()) {
      ending_ = job->outcome;
      continue;
    }
    if (watched_ && std::exchange(last_seen_, job->reply) == job->reply) continue;
    const uint32_t length = htonl(job->reply.size());
    output_.append(1, '\0').append(reinterpret_cast<const char*>(&length), sizeof length);
    output_ += job->reply;
  }
}

void Call::consume_output(size_t bytes) {
  sent_ += bytes;
  if (sent_ < output_.size() / 2) return;
  output_.erase(0, std::exchange(sent_, 0));
  if (output_.empty()) net::clear_and_trim(output_);
}

void Call::check_progress(TimePoint now, bool draining) {
  if (now > caller_.deadline && !has_ended()) {
    cancel_jobs();
    timed_out_ = true;
    ending_ = {Status::Cancelled, "the call's grpc-timeout has passed"};
    return;
  }
  if (watched_) {
    if (!ending_ && wants_input()) handle(*watched_);
    if (draining) fail({Status::Unavailable, "the server is shutting down"});
    return;
  }
  if (!wants_input()) awaited_since_ = now;  // It is we who hold it up.
  const bool streams = is_kind(Method::Stream);
  if (streams && draining && !bytes_to_last_) bytes_to_last_ = std::ssize(input_);
  const bool between_messages = streams && input_.empty();
  if (!between_messages && now - awaited_since_ > frontend_.limits.receive_time) {
    fail({Status::InvalidArgument, fmt::format("the request took more than {:g} seconds to arrive",
                                               to_seconds(frontend_.limits.receive_time))});
  }
}

}  // namespace tael::server::grpc
