#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "decision/state/redis.h"
#include "decision/state/store.h"

// An id in Redis is one string, which a replica reads, judges by id_rules.h, and writes back unless
// another has changed it meanwhile. A decision first claims its id, and then stores its record
// there. Once the replica's own log has the record, that shrinks to the answer, compressed.

namespace tael::decision {

struct HeldId {
  struct Holder {
    int64_t time = 0;     // At which the windows have its event.
    int64_t arrival = 0;  // As Operation::order.
    std::string request;
    std::string customer;

    IdHolder as_id_holder() const { return {time, request, owner_of(customer)}; }
  };
  enum class Stage : uint8_t {
    Claimed,   // `payload` is the snapshot, sealed.
    Decided,   // It is the record.
    Recorded,  // It is the answer.
  };

  std::optional<Holder> decision;
  Stage stage = Stage::Claimed;
  std::vector<uint64_t> claimants;  // The transactions that have begun it, and not given it back.
  std::string payload;
  std::optional<Holder> event;

  int64_t keep_for = 0;  // When it is written. Zero leaves its life as it is.

  static HeldId unpack(std::string_view bytes);
  std::string pack() const;

  bool is_answered() const { return decision && stage != Stage::Claimed; }
  IdHolders holders() const;
  // The event's, or else the decision's. Null if there is neither.
  const Holder* first() const { return event ? &*event : decision ? &*decision : nullptr; }
};

// What a replica needs to record another's answer as its own.
std::string pack_record(const Entry& entry);

// Safe to share among threads.
class RedisIds {
 public:
  struct Update {
    std::string event_key;
    std::string held;  // A guess at first, and afterwards what Redis has.
  };

  // Both must outlive it.
  RedisIds(Redis& redis, const Vault& vault) : redis_(redis), vault_(vault) {}

  // Lets `change` alter each id, again and again until it was given what Redis has. `also` go with
  // the first round trip, and their replies are returned, errors and all.
  std::vector<RedisReply> update(std::span<Update> updates,
                                 FunctionRef<void(size_t index, HeldId& id)> change,
                                 TimePoint deadline, std::vector<RedisCommand> also = {});
  HeldId read(std::string_view event_key, TimePoint deadline);

  // The entry of an id that is answered. Once that is Recorded, its body has only the answer and
  // the tenant.
  Entry entry_in(const HeldId& id, const Operation& operation, TimePoint deadline);

  // The payload for Stage::Recorded. It first gives Redis the phrases, if need be.
  std::string shrink(const Entry& entry, int64_t held_time, const std::string& phrases);
  // Replaces a Decided id with a Recorded one, unless another request has it by now.
  RedisCommand shrinking(std::string_view event_key, HeldId decided, const std::string& tenant,
                         const std::string& phrases);
  // Gives Redis those that it may have lost.
  void restore_phrases();

 private:
  std::string phrases_for(uint64_t digest, TimePoint deadline);

  Redis& redis_;
  const Vault& vault_;
  std::mutex mutex_;
  std::map<uint64_t, std::string> phrases_;
  std::set<uint64_t> stored_phrases_;
};

}  // namespace tael::decision
