#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "decision/folder/decision.h"
#include "decision/report/follow_up_table.h"
#include "decision/report/model_power.h"
#include "stats/intervals.h"
#include "table/options.h"

// A fair-lending review asks whether groups of applicants are treated alike. The groups come from
// an input, or from a table that only the report reads, so that no model or rule need ever see
// them.

namespace tael::decision {

struct GroupOptions {
  // Each is a name, perhaps with the cuts of a number: "age:25,62".
  std::vector<std::string> by;
  // Each is "NAME=GROUP" or, with one split, the group alone.
  std::vector<std::string> references;
  std::string file;
  TableOptions table{.id = "id"};
  int64_t least_size = 30;  // Of a group that is judged.
};

// The cases of a report, by one input or column.
struct Split {
  // Below four fifths of the reference's approval rate, a group is taken to bear an adverse impact.
  static constexpr double kLeastRatio = 0.8;
  // With fewer good cases or fewer bad ones, a group's AUC says little.
  static constexpr int64_t kLeastOfClass = 10;

  struct Group {
    std::string name;
    Cases cases;
    int64_t approved = 0;
    bool is_too_small = false;
    Estimate impact_ratio;
    std::map<std::string, Mean> prices;  // Each output that is a number, among the approved.
    std::vector<Performance> models;     // As the report lists them.

    Share approvals() const { return {approved, cases.count}; }
  };

  std::string by;
  std::vector<Group> groups;
  std::optional<size_t> reference;  // None if every group is too small.

  // "reference", "too small", "passes", "watch" if the ratio is low, or "adverse" if all of its
  // interval is. Empty where there is no ratio.
  std::string_view verdict(const Group& group) const;
  static bool can_judge(const Performance& performance);
  // Against the reference group's.
  Estimate price_difference(const Group& group, const std::string& output) const;
  void write(std::span<const ModelPower> models, JsonWriter& json) const;
};

// Notes the groups and the prices of each case in turn, and then makes the splits.
class Splitter {
 public:
  // Reads the table. Throws InvalidArgument for a name that is neither a column nor an input.
  Splitter(const Decision& decision, GroupOptions options);

  // A case that has a review goes by the prices of that.
  void add(const JsonValue& record, const FollowUpTable::Prices* after_review);
  std::vector<Split> finish(std::span<const CaseRow> rows, std::span<const ModelPower> models,
                            std::vector<std::string>& notes) const;

 private:
  // A text is kept as its place among `texts`, so every value is a number, and NaN is missing.
  struct Column {
    std::string name;
    std::vector<double> cuts;
    std::string section;  // Of the record that has it. Empty for a column of the table.
    bool is_number = false;
    std::vector<std::string> texts;
    TextMap<double> places;  // Of the texts.
    TextMap<double> by_key;  // The table's values.
    std::vector<double> values;

    double place_of(std::string_view text, std::string key);
  };

  Column find_column(const Decision& decision, const std::string& given) const;
  bool table_has(const std::string& name) const;
  void read_table(Column& column) const;
  // The names of the groups, and which each case is in.
  std::vector<int32_t> divide(const Column& column, std::vector<Split::Group>& groups) const;
  void choose_reference(Split& split) const;

  GroupOptions options_;
  std::string key_input_;  // The input by which the table is joined, if that is not the id.
  std::vector<Column> columns_;
  std::map<std::string, std::vector<double>, std::less<>> prices_;  // By output, and then by case.
  size_t cases_ = 0;
};

}  // namespace tael::decision
