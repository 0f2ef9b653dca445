#pragma once

#include <stdexcept>
#include <string>

namespace tael {

enum class ErrorCode {
  InvalidArgument,  // An option, a tensor or a row of data is wrong.
  InvalidModel,     // A model or engine file is corrupt or contradicts itself.
  Unsupported,      // Well formed, but not something that Tael runs.
  NotFound,
  Io,
  Unavailable,  // A device, library or resource is missing or exhausted.
  Internal,
};

// The one exception that Tael throws. The message gives the place, what was expected and, where
// there is one, the remedy.
class __attribute__((visibility("default"))) Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace tael
