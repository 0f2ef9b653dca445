#pragma once

#include <span>
#include <vector>

#include "json/document.h"
#include "server/protocol/frontend.h"

namespace tael::server::http {

using JsonValues = std::vector<const JsonValue*>;

JsonValues elements_of(const JsonValue& array);

// Fills the call's inputs from objects whose members are the model's columns, matched and read as
// `tael score` does. Every column must be there, as null if it is missing. Other members are left.
void read_named_rows(const JsonValues& rows, InferCall& call);

}  // namespace tael::server::http
