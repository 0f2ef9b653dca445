#pragma once

#include <string_view>

#include <fmt/core.h>

#include "tael/error.h"

namespace tael {

[[noreturn]] void throw_error(ErrorCode code, fmt::string_view format, fmt::format_args args);

template <class... Args>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<Args...> format, Args&&... args) {
  throw_error(code, format, fmt::make_format_args(args...));
}

// Throws InvalidModel unless `holds`.
template <class... Args>
void check_model(bool holds, fmt::format_string<Args...> format, Args&&... args) {
  if (!holds) throw_error(ErrorCode::InvalidModel, format, fmt::make_format_args(args...));
}

// Runs `work`, and puts "place: " before the message of any Error that it throws.
template <class Work>
decltype(auto) at_place(std::string_view place, Work&& work) {
  try {
    return work();
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", place, error.what());
  }
}

}  // namespace tael
