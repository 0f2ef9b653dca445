#pragma once

#include <string>
#include <vector>

#include "base/status.h"
#include "decision/folder/decision.h"
#include "jobs/value_writer.h"
#include "json/document.h"

namespace tael {

// Writes a decision's answers as a table. The columns depend only on the decision: the outcome,
// each model's scores, the outputs, the reasons and the version. Whatever else an answer holds,
// such as a fallback, goes into the column `details` as JSON, so nothing is lost.
class AnswerTable {
 public:
  // With `has_errors`, a last column says why a row has no answer.
  AnswerTable(const decision::Decision& decision, const std::string& path, const TableColumn& id,
              bool has_errors);

  // `answer` is the server's JSON, if the status is ok.
  void add(std::string_view id, const Status& status, std::string_view answer);
  void commit() { writer_.commit(); }

 private:
  bool take(std::string_view name, const JsonValue& value);
  bool take_members(std::string_view prefix, const JsonValue& object);
  bool take_reasons(const JsonValue& reasons);

  TextMap<size_t> places_;  // By where an answer has the value: "outcome", "outputs.limit".
  std::vector<ValueColumn> columns_;
  ValueWriter writer_;

  JsonDocument document_;
  std::vector<decision::Value> row_;
  std::string details_;
};

}  // namespace tael
