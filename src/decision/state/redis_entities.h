#pragma once

#include <atomic>
#include <list>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "decision/crypto/vault.h"
#include "decision/features/timeline.h"
#include "decision/state/redis.h"

// The windows' events in Redis. An entity, such as one card, is one hash. It has the heads of the
// entity's timelines, and a short tail of the events that are not yet in those.
//
// A request reads the whole hash and adds its event to the tail, in one transaction, so requests on
// an entity see each other in order and never have to try again. Whoever finds the tail long folds
// it into the heads, and writes those back unless another replica has meanwhile.

namespace tael::decision {

struct KeyedEvent {
  std::string key;  // A window's, which begins with its entity's digest.
  Event event;
};

class RedisEntities;

// A copy of an entity, as it was at one moment. One thread at a time.
class Entity final : private TimelineSource {
 public:
  // The reply is that of RedisEntities::reading(). Its pages are read until the deadline.
  Entity(RedisEntities& entities, std::string digest, RedisReply reply, TimePoint deadline);
  Entity(const Entity&) = delete;
  Entity& operator=(const Entity&) = delete;

  // Of the windows that have events here.
  std::set<std::string> keys() const;
  // With the tail's events in it.
  Timeline& timeline(const std::string& key);

  bool is_due_to_be_saved() const;
  // Its reply is 1 unless the entity has been saved since it was read. The copy is then of no use.
  // `removes` lets it through to a Redis that is full.
  RedisCommand saving(bool removes = false);

 private:
  void take_heads(std::string_view sealed);
  void take_tail(std::string_view sealed);

  std::optional<std::string> page(std::string_view key, int64_t number) override;
  int64_t count_values(std::string_view key, TimeSpan span,
                       std::span<const double> except) override;
  bool has_value(std::string_view key, TimeSpan span, double value,
                 std::span<const Position> except) override;

  RedisEntities& entities_;
  const std::string digest_;
  const TimePoint deadline_;
  int64_t second_ = 0;  // By Redis's clock.
  std::string version_;
  std::vector<std::string> tail_fields_;
  // The fields' plain bytes. The next two point into them, and have keys without the digest.
  std::list<std::string> opened_;
  std::map<std::string_view, std::string_view> heads_;
  std::vector<std::pair<std::string_view, Event>> tail_;
  std::map<std::string, Timeline> timelines_;
};

// Safe to share among threads.
class RedisEntities {
 public:
  // A page that has been replaced stays this long, for those who have just read its head.
  static constexpr auto kLifeOfRetiredPage = std::chrono::seconds(2);

  struct Change {
    struct Removal {
      Position position;
      std::optional<int64_t> arrival;  // If given, the event goes only if it came just then.
    };

    std::vector<KeyedEvent> additions;
    std::vector<Removal> removals;  // From all of the entity's timelines.
  };
  using Changes = std::map<std::string, Change>;  // By the entity's digest.
  struct Changed {
    int64_t removed = 0;
    bool met_pages = false;
  };

  // Both must outlive it.
  RedisEntities(Redis& redis, const Vault& vault) : redis_(redis), vault_(vault) {}

  // Reads an entity, and then adds one event to the windows that `events` name, if any.
  RedisCommand reading(std::string_view digest, std::span<const KeyedEvent> events = {}) const;
  // Makes changes in the timelines themselves, a few hundred events at a time. An addition takes
  // the place of an event that has its id, and a time within `leeway` of its own.
  Changed change(Changes changes, TimePoint deadline, int64_t leeway = 0);

  // By how many seconds Redis's clock is ahead of this one, or 0. Redis's clock says what has
  // expired, so a replica whose own is behind must date expiries later.
  int64_t seconds_behind() const { return seconds_behind_; }
  void note_time(int64_t second);

 private:
  friend class Entity;

  Redis& redis_;
  const Vault& vault_;
  std::atomic<int64_t> seconds_behind_ = 0;
};

// Sorts events by their entities.
void add_to_changes(std::vector<KeyedEvent> events, RedisEntities::Changes& changes);

}  // namespace tael::decision
