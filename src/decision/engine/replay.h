#pragma once

#include <map>
#include <memory>
#include <string>

#include "decision/engine/live_lists.h"
#include "decision/folder/evaluator.h"
#include "decision/log/reader.h"

namespace tael::decision {

struct Replay {
  enum class Result : uint8_t {
    Same,  // To the last bit of every feature, score and attribution.
    Different,
    Erased,
    // Its bits are bound to another kind of device, and its outcome is the same.
    OtherDevice,
  };

  Result result = Result::Same;
  std::string id;
  std::string recorded_by;               // The release of Tael that wrote the record.
  std::string record;                    // As it was computed now.
  std::vector<std::string> differences;  // The members that are not as recorded.
  double largest_gap = 0;                // Between scores.
};

// Computes recorded decisions again, from the copies of their versions and with no store. One
// thread at a time.
class Replayer {
 public:
  // The reader must outlive it.
  Replayer(LogReader& reader, std::shared_ptr<const Backend> backend)
      : reader_(reader), backend_(std::move(backend)) {}

  Replay replay(const LogRecord& record);

 private:
  Evaluator& evaluator_for(const Entry& entry);

  LogReader& reader_;
  std::shared_ptr<const Backend> backend_;
  std::map<std::pair<std::string, std::string>, Evaluator> evaluators_;
  RecordedLists lists_;
  JsonDocument recorded_;
  JsonDocument computed_;
};

}  // namespace tael::decision
