#pragma once

#include "decision/engine/version.h"
#include "decision/sources/inquiry.h"
#include "decision/state/redis_lookups.h"

// What live decisions, shadows and dry runs share.

namespace tael::decision {

// Settles a frame's look-ups in tables and in Redis. Returns why Redis could not be read, or
// nothing.
std::string fetch_lookups(const Decision& decision, const RequestBody& body, RedisLookups& redis,
                          TimePoint deadline, Frame& frame);

// Settles those in sources, as far as the inquiry has their responses.
void settle_calls(Evaluator& evaluator, const RequestBody& body, Inquiry& inquiry);
// Settles them all, and waits on this thread for the responses.
void fetch_calls(Evaluator& evaluator, const RequestBody& body, Inquiry inquiry,
                 TimePoint deadline);

// Samples a graph as a transaction would, and holds nothing.
void peek_at_subgraph(const Version& version, const Subgraph& subgraph, Store& store,
                      const Operation& operation, Frame& frame);

// What a caller is told of a failure for which the folder has no remedy.
Status refusal_for(const Failure& failure);

// The log keeps each record whole, and whoever reads it holds it in memory.
constexpr int64_t kLargestRecord = 4 << 20;
// Throws InvalidArgument for one that is larger. So do the next two.
std::string seal_record(std::string_view record, const Vault& vault);

// Gives an operation what the log keeps of an event that needs no decision.
void attach_event_record(const Version& version, int32_t event_type, const Frame& event,
                         std::string_view id, const Vault& vault, Operation& operation,
                         std::string_view outcome = {});

// The log's entry for an evaluator's verdict.
Entry make_entry(const Evaluator& evaluator, const Operation& operation, std::string_view record,
                 size_t answer_size, const Vault& vault);

}  // namespace tael::decision
