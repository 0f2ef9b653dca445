#pragma once

#include "connectors/source_client.h"

namespace tael {

// Runs each statement in a read-only transaction of its own, over a pool of connections.
std::unique_ptr<SourceClient> open_query_source(const SourceSettings& settings);

}  // namespace tael
