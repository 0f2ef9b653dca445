#include "decision/engine/upkeep.h"

#include <algorithm>
#include <list>
#include <map>

#include "base/error.h"
#include "decision/features/value_text.h"
#include "decision/features/wall_clock.h"
#include "decision/folder/contract.h"
#include "decision/log/version_copies.h"
#include "decision/state/redis_store.h"

namespace tael::decision {
namespace {

struct ReachedStore {
  ReachedStore(const RedisOptions& options, const Vault& vault)
      : redis(options), store(redis, vault, nullptr, [](std::string_view) {}) {}

  Redis redis;
  RedisStore store;
};

// Addresses, by setting.
std::map<std::string, std::string> shared_stores_of(const StateFolder& folder) {
  std::map<std::string, std::string> stores;
  const std::unique_ptr<Database> database = folder.connect();
  const std::string pattern = shared_store_setting("*");
  for (Rows rows = database->query("SELECT name, value FROM settings WHERE name GLOB ?", pattern);
       rows.next();)
    stores.emplace(rows.bytes(0), rows.bytes(1));
  return stores;
}

}  // namespace

std::string shared_store_setting(std::string_view identity) {
  return fmt::format("shared store {}", identity);
}

std::vector<SharedErasure> erase_from_shared_stores(std::span<const StateFolder> folders,
                                                    const Vault& vault, const Subject& subject,
                                                    const RedisOptions& given,
                                                    std::span<const std::string> retired) {
  std::list<ReachedStore> reached;
  if (!given.url.empty()) reached.emplace_back(given, vault);
  for (const StateFolder& folder : folders) {
    for (const auto& noted : shared_stores_of(folder)) {
      const std::string& address = noted.second;
      const auto is_it = [&](ReachedStore& each) {
        return each.redis.address() == address ||
               shared_store_setting(each.store.identity()) == noted.first;
      };
      if (std::ranges::any_of(reached, is_it) || std::ranges::count(retired, address) > 0) continue;
      const Status status = attempt([&] {
        RedisOptions options = given;
        options.url = address;
        reached.emplace_back(options, vault);
      });
      if (status.ok()) continue;
      fail(ErrorCode::Unavailable,
           "nothing was erased: {0} shared its records with {1}, which cannot be reached ({2}). "
           "Give "
           "its present URL with --redis or, if it is gone for good, --retired {1}",
           folder.path(), address, status.message);
    }
  }
  if (reached.empty()) return {};

  std::vector<int64_t> events_that_stay;
  for (const StateFolder& folder : folders)
    std::ranges::copy(events_of_namesakes(folder, subject), std::back_inserter(events_that_stay));
  std::vector<SharedErasure> erasures;
  for (ReachedStore& each : reached)
    erasures.push_back({each.redis.name(), each.store.erase(subject.customer, events_that_stay)});
  return erasures;
}

void check_cut_off(const StateFolder& folder, int64_t before) {
  const int64_t now = wall_time();
  if (before > now) {
    fail(ErrorCode::InvalidArgument, "nothing was removed: {} is in the future",
         format_timestamp(before));
  }
  int64_t keep_ids = 0;
  for (const std::string& version : current_version_paths(folder))
    keep_ids = std::max(keep_ids, keep_ids_in(version));
  if (before <= now - keep_ids) return;
  fail(
      ErrorCode::InvalidArgument,
      "nothing was removed: {} is within the keep_ids of a decision in {}, and an id lasts only as "
      "long as its record. The latest that it can be is {}",
      format_timestamp(before), folder.path(), format_timestamp(now - keep_ids));
}

}  // namespace tael::decision
