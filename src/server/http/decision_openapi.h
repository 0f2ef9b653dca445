#pragma once

#include <string>

#include "decision/folder/decision.h"

namespace tael::server::http {

// An OpenAPI 3.1 description of one decision's routes, with the types of its own inputs, outcomes,
// scores, reasons and outputs, from which callers can generate a client.
std::string describe_as_openapi(const decision::Decision& decision);

}  // namespace tael::server::http
