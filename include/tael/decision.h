#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "tael/error.h"

// Decisions in your own process. Link tael::decision, which holds the database that tael::tael
// leaves out.

namespace tael {

struct DecisionOptions {
  std::string state;     // The state folder. With none, nothing is recorded.
  std::string key_file;  // Encrypts what is stored there.
  std::string redis;     // For look-ups, as redis://HOST:PORT or rediss://HOST:PORT.
  std::string redis_password;
  std::string tenant = "default";
  std::string device = "cpu";

  // Hears what an operator should know, on any thread. The default writes to standard error.
  std::function<void(const std::string& message)> warn;
};

struct InputObject;

// std::monostate and NaN are missing. An array input takes all of its numbers in one vector. An
// object's members are inputs of their own, named as "applicant.income".
using InputValue =
    std::variant<std::monostate, bool, int64_t, double, std::string,
                 std::chrono::system_clock::time_point, std::chrono::microseconds,
                 std::vector<double>, std::vector<std::string>, std::vector<InputObject>>;
using DecisionInputs = std::vector<std::pair<std::string, InputValue>>;

// An item of a list of objects, such as one of an applicant's accounts.
struct InputObject {
  DecisionInputs members;
};

struct Answer {
  // A time, a duration and an infinity are strings, as they are in JSON.
  using Value = std::variant<std::monostate, bool, double, std::string>;
  struct Reason {
    std::string code;
    std::string text;
  };

  std::string id;
  std::string outcome;
  std::string version;
  std::vector<Reason> reasons;          // The principal one is first.
  std::map<std::string, Value> scores;  // By their names in rules, such as "risk.score".
  std::map<std::string, Value> outputs;
  std::map<std::string, double> counter_offers;  // By input. Their outputs are in `json`.
  std::map<std::string, std::string> notes;
  std::string fallback_cause;  // Empty unless a fallback was used.

  std::string json;  // The whole answer, as the server would give it.
};

// A decision folder in service. Threads may share one, and copies are the same decision. The state
// folder is let go with the last copy.
class __attribute__((visibility("default"))) Decision {
 public:
  // Throws Error.
  static Decision open(const std::string& folder, const DecisionOptions& options = {});

  // It is never moved, so none is ever empty.
  Decision(const Decision&) = default;
  Decision& operator=(const Decision&) = default;

  // With a state folder, the answer is on disk before it is returned, and an id that was seen gets
  // its first answer. With no id, it gets a random one. A refusal throws Error, whose code is
  // Unavailable if trying again may help.
  Answer decide(const DecisionInputs& inputs, const std::optional<std::string>& id = {}) const;

  // Adds one of the folder's events to its windows. False if this id had added it already.
  bool add_event(const std::string& name, const DecisionInputs& inputs,
                 const std::optional<std::string>& id = {}) const;

 private:
  struct Opened;
  explicit Decision(std::shared_ptr<Opened> opened) : opened_(std::move(opened)) {}

  std::shared_ptr<Opened> opened_;
};

}  // namespace tael
