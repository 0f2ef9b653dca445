#pragma once

#include <array>
#include <cmath>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "decision/engine/request_file.h"
#include "decision/folder/evaluator.h"
#include "decision/log/reader.h"
#include "decision/report/labels.h"
#include "decision/report/tally.h"

namespace tael::decision {

// What two versions of a decision make of the same requests.
class Comparison {
 public:
  struct Options {
    std::shared_ptr<const Labels> labels;
    bool lists_swaps = false;
  };

  Comparison(std::shared_ptr<const Decision> old_version,
             std::shared_ptr<const Decision> new_version, Options options);

  // With no decision in the filter, it takes the old version's records.
  void add_log(LogReader& reader, LogFilter filter, const std::shared_ptr<const Backend>& backend);
  void add_file(const std::string& path, const RequestFileOptions& options);

  // What the user should know.
  const std::vector<std::string>& notes() const { return notes_; }

  std::string json() const;
  std::string text() const;
  std::string html() const;
  // The requests whose outcome or outputs would change, to a path as TableWriter takes it.
  void write_swaps(const std::string& path) const;

 private:
  struct OutputValue {
    std::string text;     // Empty if it has no value.
    double number = NAN;  // If it is one.
  };

  // How one output would change, among the requests that keep their outcome.
  struct OutputChange {
    int64_t given = 0;  // By either version.
    int64_t changed = 0;
    int64_t numbers = 0;  // Those for which both versions give a number, and their totals.
    std::array<double, 2> totals{};

    double mean(size_t side) const {
      return numbers == 0 ? NAN : totals[side] / static_cast<double>(numbers);
    }
  };

  // What one version made of one request.
  struct Result {
    std::string outcome;
    std::vector<int32_t> fired;
    bool fell_back = false;
    std::map<std::string, OutputValue> outputs;  // Those that it gave, by name.

    // Null stands for a request that was not accepted.
    explicit Result(const Evaluator* evaluator = nullptr);
  };

  struct Side {
    std::shared_ptr<const Decision> decision;
    Tally outcomes;
    Tally rules;
    int64_t fallbacks = 0;
  };

  // `is_bad` is what the log says, for which a label stands in.
  void add(std::string_view id, const std::array<Result, 2>& results,
           std::optional<bool> is_bad = {});
  // Returns the changes, as "rate: 0.08 -> 0.28".
  std::vector<std::string> add_outputs(const std::array<Result, 2>& results);
  int64_t swapped() const;
  std::vector<std::string> names_in(Tally Side::* tally) const;

  std::string summary() const;
  page::Table matrix_table() const;
  page::Table swap_table() const;
  page::Table rule_table() const;
  page::Table output_table() const;

  Options options_;
  std::array<Side, 2> sides_;  // The old and the new.
  int64_t requests_ = 0;
  bool has_labels_ = false;
  std::map<std::pair<std::string, std::string>, Cases> moves_;  // By both outcomes.
  int64_t with_other_outputs_ = 0;                              // Of those that keep their outcome.
  std::map<std::string, OutputChange> outputs_;
  std::vector<std::array<std::string, 6>> swaps_;  // The cells that write_swaps() writes.
  std::vector<std::string> notes_;
};

}  // namespace tael::decision
