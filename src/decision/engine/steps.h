#pragma once

#include "decision/engine/version.h"
#include "decision/state/redis_lookups.h"

// What live decisions and shadows both do.

namespace tael::decision {

// Settles a frame's look-ups in tables and in Redis. Returns why Redis could not be read, or
// nothing.
std::string fetch_lookups(const Decision& decision, const RequestBody& body, RedisLookups& redis,
                          TimePoint deadline, Frame& frame);

// The log's entry for an evaluator's verdict.
Entry make_entry(const Evaluator& evaluator, const Operation& operation, std::string_view record,
                 size_t answer_size, const Vault& vault);

}  // namespace tael::decision
