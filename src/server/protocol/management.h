#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "server/protocol/frontend.h"

namespace google::protobuf {
class Message;
}

// The answers to the protocol's questions about the server and its models, for either protocol.

namespace tael::server {

using Message = std::shared_ptr<const google::protobuf::Message>;

Message server_metadata();
Message model_metadata(const Service& service, std::string_view name, std::string_view version);
Message model_config(const Service& service, std::string_view name, std::string_view version);
// No name means all models, and no version all of a model's.
Message model_statistics(const Service& service, std::string_view name, std::string_view version);

std::vector<serving::Catalog::Listing> repository_index(const Service& service, bool only_ready);

// Throws for a parameter of a load request that Tael does not take.
void check_load_parameter(std::string_view name);

// Refuses a part of Triton's protocol by name.
[[noreturn]] void refuse_extension(std::string_view name);

}  // namespace tael::server
