#pragma once

#include <span>
#include <string>
#include <vector>

#include "decision/log/removal.h"
#include "decision/state/redis.h"

// Erasure and retention as an operator asks for them, with the checks that keep either from doing
// less than was meant, or more.

namespace tael::decision {

// The setting under which a state folder notes a shared store that it was used with.
std::string shared_store_setting(std::string_view identity);

struct SharedErasure {
  std::string store;
  int64_t events = 0;
};

// Erases a customer from `given`, if that has a URL, and from every other shared store that the
// folders were used with, but for those whose addresses are `retired`. It throws before it erases
// anything if one cannot be reached. It comes before the folders' own erasure, or a retry could
// bring a record back from there.
std::vector<SharedErasure> erase_from_shared_stores(std::span<const StateFolder> folders,
                                                    const Vault& vault, const Subject& subject,
                                                    const RedisOptions& given,
                                                    std::span<const std::string> retired);

// Throws InvalidArgument if removing what was recorded before this time would lose an id that a
// retry may still need.
void check_cut_off(const StateFolder& folder, int64_t before);

}  // namespace tael::decision
