#pragma once

#include <string_view>

#include <fmt/core.h>

#include "tael/error.h"

// This folder has what every layer needs: errors, strings, files, buffers, hashes and threads. It
// knows nothing of models.
//
// Code reports a problem by calling fail(), which throws the one type tael::Error with a code and a
// message for the user. On its way up, at_place() puts the file, the node or the input in front of
// the message. Each edge of the program catches it once, and turns it into an exit status, a reply
// or a Python exception. What a server refuses routinely is not thrown, but returned as a Status
// (status.h).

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
