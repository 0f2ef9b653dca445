#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "decision/engine/backfill.h"
#include "decision/engine/request_file.h"

namespace tael::decision {

// A request as this version takes it, without the inputs that it does not declare. Throws
// InvalidArgument if the others do not fit.
PastEvent past_request(const Inputs& inputs, int64_t time, Evaluator& evaluator);
// Likewise for an event that needed no decision.
PastEvent past_event(const Version& version, int32_t event_type, const Inputs& inputs,
                     int64_t time);

// Decides each request of a file with no store: its windows see the file's earlier rows. `visit`
// gets the row's place among them, from 0, in the order of their times. What the user should know
// is added to `notes`. Errors name the file. A row whose inputs the version does not accept is one,
// unless there is `refuse` to tell.
void decide_file(const std::shared_ptr<const Decision>& decision, const std::string& path,
                 const RequestFileOptions& options, std::vector<std::string>& notes,
                 FunctionRef<void(size_t row, const std::string& id, const Evaluator&)> visit,
                 const std::function<void(size_t row, const std::string& id)>& refuse = {});

// Once, however often it is given.
void add_note(std::string note, std::vector<std::string>& notes);

}  // namespace tael::decision
