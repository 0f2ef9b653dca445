#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"

// A source is a service that decisions ask for facts, such as a credit bureau or a database of
// accounts. Its client carries many calls at once on one thread of its own.

namespace tael {

// With its secrets filled in.
struct SourceSettings {
  std::string url;
  Duration timeout{};  // Of a call, from when it is made.
  int connections = 0;

  std::string password;  // For PostgreSQL.

  // For HTTP. Each header is a whole line, and the next three are in PEM.
  std::vector<std::string> headers;
  std::string authority;
  std::string certificate;
  std::string key;
  std::string proxy;
};

struct SourceRequest {
  std::string text;                    // What follows the source's URL, or a statement of SQL.
  std::optional<std::string> body;     // Of a POST.
  std::vector<std::string> arguments;  // The statement's $1, $2 and so on.
};

struct SourceResponse {
  static constexpr size_t kLargest = 4 << 20;

  enum class Kind {
    Found,     // `text` is the body, or the one row as a JSON object.
    Absent,    // The source knows no such thing.
    Unusable,  // It works, but it refused this request's values, or gave too much.
    Failed,    // It is away, or at fault.
  };

  Kind kind = Kind::Failed;
  std::string text;  // For the last two, the cause. That holds no value of the request.
};

// Safe to share among threads. Its destructor drops the calls that are under way, with no response.
class SourceClient {
 public:
  using Responded = std::function<void(SourceResponse response)>;

  virtual ~SourceClient() = default;

  // Never waits. `responded` is called on the client's thread, by the end of the timeout.
  virtual void call(SourceRequest request, Responded responded) = 0;
};

class Curl {
 public:
  static constexpr std::string_view kModuleName = "curl";

  virtual ~Curl() = default;

  virtual std::unique_ptr<SourceClient> open_source(const SourceSettings& settings) const = 0;
};

}  // namespace tael
