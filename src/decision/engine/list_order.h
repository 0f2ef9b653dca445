#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "decision/engine/deployment.h"
#include "decision/rules/list_edits.h"

namespace tael::decision {

// The list of this name in each version that has one, the live version's first. Throws NotFound if
// none has.
std::vector<std::shared_ptr<const NamedList>> lists_named(const Deployment& deployment,
                                                          const std::string& name);

// Reads {"add": [...], "remove": [...], "expires": ...}. Throws InvalidArgument, as for an entry
// that could match nobody.
ListEdit read_list_order(std::string_view body, const Deployment& deployment,
                         const std::string& list);

}  // namespace tael::decision
