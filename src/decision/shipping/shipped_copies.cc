#include "decision/shipping/shipped_copies.h"

#include <algorithm>

#include "base/error.h"
#include "base/module.h"
#include "base/status.h"
#include "decision/shipping/fleet_upkeep.h"
#include "decision/shipping/shipper.h"

namespace tael::decision {

ShippedCopies::ShippedCopies(std::span<const StateFolder> folders,
                             std::span<const std::string> databases, const Vault& vault,
                             std::span<const std::string> retired)
    : vault_(vault) {
  for (const std::string& url : databases) reach(url);
  for (const StateFolder& folder : folders) {
    for (const std::string& sink : sinks_of(folder)) {
      if (std::ranges::count(retired, sink) > 0) continue;
      if (!is_postgres_url(sink)) {
        if (std::ranges::count(exports_, sink) == 0) exports_.push_back(sink);
        continue;
      }
      const Status status = attempt([&] { reach(sink).folders.push_back(&folder); });
      if (status.ok() || status.code == Status::NotFound) continue;
      fail(ErrorCode::Unavailable,
           "nothing was erased: {0} was shipped to {1}, which cannot be reached ({2}). Give its "
           "password "
           "in PGPASSWORD or, if it is gone for good, --retired '{1}'",
           folder.path(), sink, status.message);
    }
  }
}

ShippedCopies::Reached& ShippedCopies::reach(const std::string& url) {
  const std::string address = load_module<Postgres>().address(url);
  for (Reached& each : reached_) {
    if (each.fleet.address() == address) return each;
  }
  FleetLog fleet(url);
  fleet.require_key(vault_);
  return reached_.emplace_back(Reached{url, std::move(fleet)});
}

// A server may have read the customer's entries before they were blanked, and be about to ship
// them. So each folder is shipped from here, past the erasure, and that server's batch then no
// longer fits.
std::vector<std::pair<std::string, int64_t>> ShippedCopies::erase(const Subject& subject) const {
  constexpr int kTries = 20;  // Each loses only if that server ships in just that moment.
  std::vector<std::pair<std::string, int64_t>> erased;
  for (const Reached& each : reached_) {
    erased.emplace_back(each.fleet.address(), erase_from_fleet_log(each.fleet, vault_, subject));
    for (const StateFolder* folder : each.folders) {
      ShippingCursor cursor(*folder, {each.url});
      for (int i = 1; i < kTries && !attempt([&] { cursor.ship_all(); }).ok();) ++i;
      cursor.ship_all();
    }
  }
  return erased;
}

}  // namespace tael::decision
