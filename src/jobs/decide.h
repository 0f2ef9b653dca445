#pragma once

#include <string>
#include <vector>

#include "base/function_ref.h"
#include "base/status.h"
#include "decision/engine/decision_engine.h"
#include "decision/engine/request_file.h"

// A job is the whole of what a command does, as a library call that takes a struct of settings and
// returns values. The command line and Python are both thin callers of it, so they cannot disagree.
// This folder has the jobs of decisions, and `models` those of bare models.

namespace tael {

struct DecideJob {
  std::string folder;
  std::string input;  // Requests, or a table of inputs. "-" is standard input.
  decision::RequestFileOptions reading;
  decision::StoreOptions stores;
  std::string tenant = "default";
  std::string device = "cpu";
  int threads = 1;  // With windows or a state folder, rows go one at a time, in order.
  bool keep_going = false;
  std::string
      output;  // Where the answers go as an AnswerTable, whole or not at all. It may be empty.
};

struct DecidedRow {
  int64_t line = 0;
  std::string_view unit;  // What that counts.
  std::string id;
  Status status;
  std::string answer;  // As the server gives it.
};

struct DecideTotals {
  int64_t rows = 0;
  int64_t failed_rows = 0;
  std::vector<std::string> notes;  // What the user should know.
};

// Decides each row, and visits the results in the order of the file, one thread at a time. A row
// that fails is visited too if the job keeps going. If not, the job throws once it has visited
// every row that was answered.
DecideTotals decide_table(const DecideJob& job, FunctionRef<void(const DecidedRow&)> visit);

// The same, by an engine that is running. The job's folder, stores and device are not read, and its
// reading says whether ids are kept.
DecideTotals decide_table(decision::DecisionEngine& engine,
                          const decision::DecisionEngine::DeploymentPtr& deployment,
                          const DecideJob& job, FunctionRef<void(const DecidedRow&)> visit);

}  // namespace tael
