#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/version.h"
#include "decision/folder/evaluator.h"
#include "decision/rules/list_edits.h"

// Answers and records as JSON. A record is its answer with more members after the last, and
// docs/reference/decision-log.md lists them.

namespace tael::decision {

// What a record says beside what was decided.
struct RecordHeading {
  std::string_view id;
  std::string_view tenant;
  std::string_view trace_id;
  ListMoment lists;
  std::string_view release = tael::version();  // Of Tael. Those of 0.1.0 name none.
};

// Each appends one object, for the evaluator's last verdict.
void write_answer(const Evaluator& evaluator, std::string_view id, std::string& text);
// Returns the length of what it shares with the answer, which lacks only its closing brace.
size_t write_record(const Evaluator& evaluator, const RecordHeading& heading, std::string& text);
// The members of a record that restore_features reads.
void write_features(const Evaluator& evaluator, std::string& text);

std::string answer_in(std::string_view record, size_t answer_size);

// The edits of the lists that a record's decision saw.
ListMoment list_moment_in(const JsonValue& record);

// Starts a frame with a record's inputs. It may be of another version, whose other inputs are
// passed over. Throws InvalidArgument if they do not fit this one.
void restore_inputs(const JsonValue& record, Evaluator& evaluator);

// Takes the time, and by name the look-ups and windows, from a record, and derives the rest. The
// evaluator has read the inputs. Returns the features that the record lacks, as one of another
// version may: those are unavailable.
std::vector<std::string> restore_features(const JsonValue& record, Evaluator& evaluator);

// Decides a recorded request again, with no store. Throws as restore_inputs does.
const Verdict& decide_again(const JsonValue& record, Evaluator& evaluator);

// The outputs that a recorded request gets with the outcome of a review, as a JSON object. Empty if
// it gets none. The evaluator is of the record's version.
std::string outputs_after_review(const JsonValue& record, std::string_view outcome,
                                 Evaluator& evaluator);

}  // namespace tael::decision
