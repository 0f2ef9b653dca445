#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "decision/crypto/vault.h"
#include "decision/features/inputs.h"
#include "decision/features/value_text.h"

namespace tael::decision {

// What a request or an event says. Copies share the inputs.
struct RequestBody {
  static constexpr size_t kLongestId = 256;

  std::string id;
  std::shared_ptr<const Inputs> inputs;
  std::optional<int64_t> deadline;  // These two are in microseconds.
  std::optional<int64_t> max_age;

  // Each throws InvalidArgument. With no id, it gets a random one.
  static RequestBody of(std::optional<std::string_view> id, Inputs inputs);
  static std::string random_id();
  // From JSON: {"id": ..., "inputs": {...}}.
  static RequestBody parse(std::string_view text);
  static RequestBody read(const JsonValue& request);

  // The parts of parse(), for a reader of files. A setting is any member but the id and the inputs.
  static std::string_view read_id(const JsonValue& member);
  void read_setting(const JsonValue& member);

  // The same for inputs that differ only in order, spacing, nulls or the spelling of numbers.
  std::string digest(const Vault& vault) const;
};

}  // namespace tael::decision
