#include "base/status.h"

#include <new>

#include "tael/error.h"

namespace tael {
namespace {

Status::Code code_of(ErrorCode code) {
  switch (code) {
    case ErrorCode::InvalidArgument:
    case ErrorCode::InvalidModel: return Status::InvalidArgument;
    case ErrorCode::Unsupported: return Status::Unsupported;
    case ErrorCode::NotFound: return Status::NotFound;
    case ErrorCode::Unavailable: return Status::Unavailable;
    case ErrorCode::Io:
    case ErrorCode::Internal: break;
  }
  return Status::Internal;
}

}  // namespace

std::string_view code_name(Status::Code code) {
  constexpr std::string_view kNames[] = {
      "ok",          "invalid_argument", "not_found",   "already_exists",
      "too_large",   "unauthenticated",  "forbidden",   "over_quota",
      "unavailable", "cancelled",        "unsupported", "internal"};
  return kNames[code];
}

Status status_of(const std::exception& exception) {
  if (const auto* error = dynamic_cast<const Error*>(&exception))
    return {code_of(error->code()), error->what()};
  if (dynamic_cast<const std::bad_alloc*>(&exception) != nullptr)
    return {Status::Unavailable, "the server is out of memory"};
  return {Status::Internal, exception.what()};
}

}  // namespace tael
