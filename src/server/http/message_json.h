#pragma once

#include <string>

#include "server/protocol/management.h"

namespace tael::server::http {

// As Triton prints one: with the defaults of scalars, 64-bit integers as numbers and enums by name,
// and without the messages that are not set.
std::string to_json(const google::protobuf::Message& message);

}  // namespace tael::server::http
