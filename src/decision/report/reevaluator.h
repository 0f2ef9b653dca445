#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "decision/engine/live_lists.h"
#include "decision/folder/evaluator.h"
#include "decision/log/reader.h"

namespace tael::decision {

// Decides recorded requests by any version. A feature comes from the record if the version that
// wrote it defined it alike. A table is read again, and any other window is computed again from the
// log's requests.
class Reevaluator {
 public:
  // The reader and the notes, to which it adds what the user should know, must outlive it.
  Reevaluator(std::shared_ptr<const Decision> decision, LogReader& reader,
              std::shared_ptr<const Backend> backend, std::vector<std::string>& notes);

  // Null if the record's inputs do not fit this version.
  const Evaluator* decide(const LogRecord& logged, const JsonValue& record);

 private:
  using Place = std::pair<const RecordSource*, int64_t>;

  const std::vector<size_t>& changed_windows(const Entry& entry);
  void compute_windows(const Entry& like);

  std::shared_ptr<const Decision> decision_;
  Evaluator evaluator_;
  RecordedLists lists_;
  LogReader& reader_;
  std::shared_ptr<const Backend> backend_;
  std::vector<std::string>& notes_;
  bool has_refused_ = false;

  std::map<std::string, std::vector<size_t>> changed_windows_;  // By the recording version.
  std::map<Place, std::vector<Value>> windows_;                 // Empty until one has changed.
  Frame window_texts_;                                          // Keeps their strings.
};

}  // namespace tael::decision
