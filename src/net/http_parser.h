#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "net/headers.h"

namespace tael::net {

struct HttpMessage {
  std::string method;  // These two are a request's.
  std::string target;
  int status = 0;  // A reply's.
  bool keep_alive = true;
  bool is_http_1_0 = false;
  Headers headers;
  std::string body;
};

// Reads HTTP/1 messages one after another. Once it has read one as large, it allocates nothing.
class HttpParser {
 public:
  enum class Kind { Request, Reply };
  enum class State { Idle, InHead, InBody, Done, HeadTooLarge, BodyTooLarge, Malformed };

  HttpParser(Kind kind, size_t max_head, size_t max_body);
  ~HttpParser();

  // Returns how many bytes it has taken, which is none beyond the end of a message.
  size_t feed(std::string_view bytes);
  // The peer has closed, which ends a reply that gave no length.
  void feed_end();

  State state() const;
  // What is wrong with a malformed message.
  std::string problem() const;
  // Its head is whole from InBody on.
  HttpMessage& message();

  void start_next();

  class Reader;

 private:
  std::unique_ptr<Reader> reader_;
};

}  // namespace tael::net
