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
// wrote it defined it alike. A table is read again, and any other window or subgraph is computed
// again from the log's requests and events.
class Reevaluator {
 public:
  // The reader and the notes, to which it adds what the user should know, must outlive it.
  Reevaluator(std::shared_ptr<const Decision> decision, LogReader& reader,
              std::shared_ptr<const Backend> backend, std::vector<std::string>& notes);

  // Null if the record's inputs do not fit this version.
  const Evaluator* decide(const LogRecord& logged, const JsonValue& record);

 private:
  using Place = std::pair<const RecordSource*, int64_t>;

  // A window or a subgraph.
  struct PastFeature {
    std::string name;
    std::string definition;
    int32_t slot = 0;
    int64_t span = 0;
  };

  static std::vector<PastFeature> past_features(const FeatureSet& features);
  const std::vector<size_t>& changed_features(const Entry& entry);
  void compute_features(const Entry& like);

  std::shared_ptr<const Decision> decision_;
  Evaluator evaluator_;
  RecordedLists lists_;
  LogReader& reader_;
  std::shared_ptr<const Backend> backend_;
  std::vector<std::string>& notes_;
  bool has_refused_ = false;

  std::vector<PastFeature> features_;
  std::map<std::string, std::vector<size_t>> changed_;  // Among those, by the recording version.
  std::map<Place, std::vector<Value>> computed_;        // Empty until one has changed.
  Frame computed_texts_;                                // Keeps their strings.
  int64_t first_time_ = INT64_MAX;                      // Of the log's requests and events.
};

}  // namespace tael::decision
