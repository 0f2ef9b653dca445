#pragma once

#include "decision/state/store.h"

// Edges as rows of the table of events, where they expire and are erased like the rest. All of a
// series have one key, and the value is sealed: the two ends, then the float32 values.

namespace tael::decision {

std::string key_of_edges(const Vault& vault, int64_t series);
// An operation's edges as rows, and the edge in one.
std::vector<Posting> edge_postings(const Vault& vault, const Operation& operation);
graph::Edge edge_in(const Vault& vault, const Posting& row);

// The value of an edge's row once its ends belong to a tenant.
std::string move_edge(const Vault& vault, const Posting& row, const TenantMask& mask);

// In order of time.
void read_edges(Database& database, const Vault& vault, int64_t series,
                FunctionRef<void(const graph::Edge&)> visit);

}  // namespace tael::decision
