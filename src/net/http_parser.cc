#include "net/http_parser.h"

#include <optional>

#include <boost/beast/http/basic_parser.hpp>

#include "net/connection.h"

namespace tael::net {

namespace http = boost::beast::http;
using boost::beast::error_code;
using boost::beast::string_view;

class HttpParser::Reader {
 public:
  virtual ~Reader() = default;
  virtual size_t feed(std::string_view bytes) = 0;
  virtual void feed_end() = 0;
  virtual void start_next() = 0;

  HttpMessage message;
  State state = State::Idle;
  error_code error;
};

namespace {

template <bool kIsRequest>
class BeastParser final : public http::basic_parser<kIsRequest> {
 public:
  explicit BeastParser(HttpMessage& message) : message_(message) {}

 private:
  void on_request_impl(http::verb, string_view method, string_view target, int version,
                       error_code&) override {
    message_.method = method;
    message_.target = target;
    message_.is_http_1_0 = version < 11;
  }
  void on_response_impl(int status, string_view, int, error_code&) override {
    message_.status = status;
  }
  void on_field_impl(http::field, string_view name, string_view value, error_code&) override {
    if (!head_done_) message_.headers.add(name, value);  // A trailer must not pass for a header.
  }
  void on_header_impl(error_code&) override { head_done_ = true; }
  std::size_t on_body_impl(string_view body, error_code&) override {
    message_.body.append(body.data(), body.size());
    return body.size();
  }
  std::size_t on_chunk_body_impl(std::uint64_t, string_view body, error_code& error) override {
    return on_body_impl(body, error);
  }
  void on_body_init_impl(const boost::optional<std::uint64_t>&, error_code&) override {}
  void on_chunk_header_impl(std::uint64_t, string_view, error_code&) override {}
  void on_finish_impl(error_code&) override {}

  HttpMessage& message_;
  bool head_done_ = false;
};

template <bool kIsRequest>
class BeastReader final : public HttpParser::Reader {
 public:
  using State = HttpParser::State;

  BeastReader(size_t max_head, size_t max_body) : max_head_(max_head), max_body_(max_body) {
    start_next();
  }

  size_t feed(std::string_view bytes) override {
    size_t taken = 0;
    while (state == State::Idle && taken < bytes.size() &&
           (bytes[taken] == '\r' || bytes[taken] == '\n'))
      ++taken;  // Some clients end a body with a line break that they do not count.
    while (taken < bytes.size() && state <= State::InBody) {
      const size_t count = parser_->put(
          boost::asio::const_buffer(bytes.data() + taken, bytes.size() - taken), error);
      taken += count;
      if (state <= State::InHead) head_bytes_ += count;
      update(bytes.size() - taken);
      if (error || count == 0) break;
    }
    return taken;
  }

  void feed_end() override {
    if (state != State::InBody) return;
    parser_->put_eof(error);
    update(0);
  }

  void start_next() override {
    parser_.emplace(message);
    parser_->header_limit(max_head_);
    parser_->body_limit(max_body_);
    message.method.clear();
    message.headers.clear();
    clear_and_trim(message.body);
    head_bytes_ = 0;
    state = State::Idle;
  }

 private:
  void update(size_t untaken) {
    // Beast counts its limit afresh for each piece, and puts none on a chunk's own line.
    const bool waiting = error == http::error::need_more;
    const size_t pending_head =
        (state <= State::InHead ? head_bytes_ : 0) + (waiting ? untaken : 0);
    if (error == http::error::header_limit || pending_head > max_head_)
      state = State::HeadTooLarge;
    else if (error == http::error::body_limit)
      state = State::BodyTooLarge;
    else if (error && !waiting)
      state = State::Malformed;
    else if (!parser_->is_header_done())
      state = State::InHead;
    else
      state = parser_->is_done() ? State::Done : State::InBody;
    if (state == State::Done) message.keep_alive = parser_->keep_alive();
  }

  size_t max_head_;
  size_t max_body_;
  size_t head_bytes_ = 0;
  std::optional<BeastParser<kIsRequest>> parser_;  // It is good for one message.
};

}  // namespace

HttpParser::HttpParser(Kind kind, size_t max_head, size_t max_body) {
  if (kind == Kind::Request)
    reader_ = std::make_unique<BeastReader<true>>(max_head, max_body);
  else
    reader_ = std::make_unique<BeastReader<false>>(max_head, max_body);
}

HttpParser::~HttpParser() = default;

size_t HttpParser::feed(std::string_view bytes) { return reader_->feed(bytes); }
void HttpParser::feed_end() { reader_->feed_end(); }
HttpParser::State HttpParser::state() const { return reader_->state; }
std::string HttpParser::problem() const { return reader_->error.message(); }
HttpMessage& HttpParser::message() { return reader_->message; }
void HttpParser::start_next() { reader_->start_next(); }

}  // namespace tael::net
