#pragma once

#include <map>
#include <string>
#include <string_view>

#include "decision/log/reader.h"

namespace tael::decision {

// How far somebody has read a log that goes on growing, as a text that they can keep and give back.
// For one state folder it is the `seq` of the last entry read. For several logs it has one for
// each.
class LogPosition {
 public:
  // Throws InvalidArgument. An empty text is the start.
  LogPosition(std::string_view text, bool is_of_one_folder);

  // What the reader has after it.
  LogRanges unread(LogReader& reader) const;
  void advance(const RecordSource& source, int64_t sequence);
  std::string text() const;

 private:
  std::string label_of(const RecordSource& source) const;

  bool is_of_one_folder_;
  std::map<std::string, int64_t> read_;  // By a label of each log.
};

}  // namespace tael::decision
