#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "decision/state/redis.h"

namespace tael::decision {

// What the replicas of a decision keep in Redis so that they act as one: which versions are in
// service, those versions' files, the edits of the lists, and how far each replica has followed.
// It keeps and returns texts; engine/deployer.h and engine/live_lists.h give them their meaning.
//
// Every replica has all of this in its own state folder too, and puts back what Redis has lost.
// Safe to share among threads. Each call throws Unavailable if Redis does not answer.
class FleetStore {
 public:
  // `redis` must outlive it.
  explicit FleetStore(Redis& redis) : redis_(redis) {}

  // The decisions that came by an upload, and so are in no replica's folders.
  std::vector<std::string> uploaded_decisions();
  void add_uploaded_decision(const std::string& decision);

  struct Standing {
    std::string deployment;  // Empty if there is none.
    std::string coming;      // A version that every replica should get ready, or empty.
  };
  Standing standing(const std::string& decision);
  // False if the deployment is no longer `before`, and then nothing has changed.
  bool replace_deployment(const std::string& decision, const std::string& before,
                          const std::string& after);

  // Sets the version that is coming, for a few seconds; call it again to keep it so. False if
  // another replica has set one.
  bool announce(const std::string& decision, const std::string& replica,
                const std::string& version);
  void end_announcement(const std::string& decision, const std::string& replica);

  bool has_files(const std::string& decision, const std::string& version);
  void put_files(const std::string& decision, const std::string& version, std::string_view packed);
  std::optional<std::string> files(const std::string& decision, const std::string& version);
  void remove_files(const std::string& decision, const std::string& version);

  // A report is forgotten after a few seconds, so those that remain are of running replicas. An
  // empty one says that the replica has stopped.
  void report(const std::string& decision, const std::string& replica, const std::string& text);
  std::vector<std::string> reports(const std::string& decision);

  struct Edit {
    std::string id;
    std::string sealed;
  };
  // Does nothing if an edit with this id is there.
  void add_edit(const std::string& decision, const Edit& edit);
  // Some of the edits that follow the first `count`, of which the last has the id `last_id`. It is
  // empty if that is not so, as after Redis has lost some.
  std::optional<std::vector<Edit>> edits_after(const std::string& decision, int64_t count,
                                               const std::string& last_id);

 private:
  RedisReply run(std::string_view script, const std::string& decision,
                 std::initializer_list<std::string_view> keys,
                 std::initializer_list<std::string_view> arguments);

  Redis& redis_;
};

}  // namespace tael::decision
