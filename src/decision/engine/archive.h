#pragma once

#include <memory>
#include <span>
#include <string>

#include "decision/folder/decision.h"
#include "decision/state/decision_log.h"

// A state folder keeps a copy of each version that has decided, with its built engines.

namespace tael::decision {

// The setting that says which versions of a decision are in service, and in which roles.
inline std::string deployment_setting(const std::string& name) { return "deployment " + name; }

// Returns once the copy is durable, and its digest is in the log.
void keep_version(const Decision& decision, DecisionLog& log);

// From the first folder that has it. `version` may be its first digits, and `options` need say only
// the backend, the name and the original. Throws NotFound, or InvalidModel if it was altered.
std::shared_ptr<const Decision> load_kept_version(std::span<const StateFolder> folders,
                                                  std::string_view version, LoadOptions options);

}  // namespace tael::decision
