#pragma once

#include "connectors/source_client.h"

// This module is all of Tael that links libpq. postgres.cc has the connections through which the
// log is shipped and read, and this file has the look-ups that a decision makes in a database.

namespace tael {

// Runs each statement in a read-only transaction of its own, over a pool of connections.
std::unique_ptr<SourceClient> open_query_source(const SourceSettings& settings);

}  // namespace tael
