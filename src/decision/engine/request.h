#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "decision/crypto/vault.h"
#include "decision/features/value_text.h"

namespace tael::decision {

// The body of a request or of an event: {"id": ..., "inputs": {...}}.
struct RequestBody {
  static constexpr size_t kLongestId = 256;

  std::string id;  // Random if it has none.
  const JsonValue* inputs = nullptr;
  std::optional<int64_t> deadline;  // These two are in microseconds.
  std::optional<int64_t> max_age;

  // It lasts until this thread parses another. Throws InvalidArgument.
  static RequestBody parse(std::string_view text);

  // The same for inputs that differ only in order, spacing, nulls or the spelling of numbers.
  std::string digest(const Vault& vault) const;
};

}  // namespace tael::decision
