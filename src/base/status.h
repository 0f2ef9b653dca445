#pragma once

#include <exception>
#include <string>
#include <string_view>

#include "base/clock.h"

namespace tael {

// How a request ended. Routine refusals, such as a full queue, are returned and never thrown.
struct Status {
  enum Code {
    Ok,
    InvalidArgument,
    NotFound,
    AlreadyExists,
    TooLarge,
    Unauthenticated,
    Forbidden,
    OverQuota,
    Unavailable,
    Cancelled,
    Unsupported,
    Internal,
  };

  Code code = Ok;
  std::string message;     // For the caller alone: it may quote the request, so it is never logged.
  Duration retry_after{};  // When a refused request may fare better; zero if waiting is no help.

  bool ok() const { return code == Ok; }
};

// "ok", "invalid_argument".
std::string_view code_name(Status::Code code);

Status status_of(const std::exception& exception);

// Runs `work`, and returns what it throws as a status.
template <class Work>
Status attempt(Work&& work) {
  try {
    work();
    return {};
  } catch (const std::exception& exception) {
    return status_of(exception);
  }
}

}  // namespace tael
