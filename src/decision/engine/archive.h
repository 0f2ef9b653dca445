#pragma once

#include <memory>
#include <string>

#include "decision/folder/decision.h"
#include "decision/state/decision_log.h"

// A state folder keeps a copy of each version that has decided, with its built engines.

namespace tael::decision {

// The setting that says which versions of a decision are in service, and in which roles.
inline std::string deployment_setting(const std::string& name) { return "deployment " + name; }

// Returns once the copy is durable, and its digest is in the log.
void keep_version(const Decision& decision, const StateFolder& folder, DecisionLog& log);

// `options` need say only the backend, the name and the original. Throws InvalidModel if the copy
// was altered.
std::shared_ptr<const Decision> load_version_copy(const std::string& copy, LoadOptions options);
// Likewise, by the version's first digits. Throws NotFound, as it does if the folder is null.
std::shared_ptr<const Decision> load_kept_version(const StateFolder* folder,
                                                  std::string_view version, LoadOptions options);

}  // namespace tael::decision
