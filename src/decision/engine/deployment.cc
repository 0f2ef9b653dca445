#include "decision/engine/deployment.h"

#include <algorithm>

#include "base/error.h"

namespace tael::decision {
namespace {

constexpr size_t kMostShadows = 8;

void remove_candidate(Deployment& deployment, const std::string& hash) {
  std::erase_if(deployment.shadows, [&](const auto& shadow) { return shadow->hash() == hash; });
  if (deployment.canary == nullptr || deployment.canary->hash() != hash) return;
  deployment.canary = nullptr;
  deployment.share = 0;
}

Deployment::VersionPtr find_candidate(const Deployment& deployment, std::string_view version) {
  Deployment::VersionPtr found = deployment.find(version);
  if (found == nullptr ||
      (found != deployment.canary && std::ranges::count(deployment.shadows, found) == 0))
    fail(ErrorCode::InvalidArgument, "'{}' is neither the canary nor a shadow", version);
  return found;
}

}  // namespace

std::vector<Deployment::VersionPtr> Deployment::all() const {
  std::vector<VersionPtr> versions{live, canary};
  versions.insert(versions.end(), shadows.begin(), shadows.end());
  versions.push_back(previous);
  std::erase(versions, nullptr);
  return versions;
}

Deployment::VersionPtr Deployment::find(std::string_view version) const {
  VersionPtr found;
  for (const VersionPtr& each : all()) {
    if (!each->hash().starts_with(version)) continue;
    if (found != nullptr && found->hash() != each->hash())
      fail(ErrorCode::InvalidArgument, "several versions begin with '{}': give more digits",
           version);
    if (found == nullptr) found = each;
  }
  return found;
}

const Version& Deployment::answering(const RequestBody& body) const {
  if (canary == nullptr) return *live;
  const std::string customer = live->customer_in(0, *body.inputs);
  const Digest lot = sha256_of_parts({"canary", name(), customer.empty() ? body.id : customer});
  const double place = static_cast<double>(static_cast<uint64_t>(lot.number()) >> 11) / 0x1p53;
  return place < share ? *canary : *live;
}

bool Deployment::knows_field(const std::string* event, std::string_view field) const {
  return std::ranges::any_of(all(), [&](const VersionPtr& version) {
    const std::optional<int32_t> event_type =
        event != nullptr ? version->find_event_type(*event) : 0;
    return event_type &&
           version->decision().features.event_types[*event_type].find(field) != nullptr;
  });
}

void Deployment::place(const VersionPtr& version, Role role, double canary_share) {
  const bool is_live = live != nullptr && live->hash() == version->hash();
  if (role != Role::Live && is_live)
    fail(ErrorCode::InvalidArgument, "the version {} is the live one already", version->hash());
  if (role == Role::Canary && !(canary_share > 0 && canary_share <= 1))
    fail(ErrorCode::InvalidArgument, "a canary needs a share, above 0 and at most 1");
  if (role == Role::Shadow && shadows.size() == kMostShadows)
    fail(ErrorCode::InvalidArgument, "a decision has at most {} shadows", kMostShadows);
  if (!version->decision().has_its_tables()) {
    fail(ErrorCode::InvalidArgument,
         "the version {} reads a table of customers, which a state folder does not keep: put that "
         "version's table back in {}",
         version->hash(), folder);
  }
  remove_candidate(*this, version->hash());
  if (role == Role::Shadow) {
    shadows.push_back(version);
  } else if (role == Role::Canary) {
    canary = version;
    share = canary_share;
  } else if (!is_live) {
    previous = std::exchange(live, version);
  }
}

void Deployment::promote(std::string_view version) {
  if (!version.empty()) return place(find_candidate(*this, version), Role::Live);
  if (canary == nullptr && shadows.size() != 1) {
    fail(ErrorCode::InvalidArgument, "{}",
         shadows.empty() ? "there is no canary or shadow to promote"
                         : "there are several shadows: name the version");
  }
  place(VersionPtr(canary != nullptr ? canary : shadows[0]), Role::Live);
}

void Deployment::roll_back() {
  if (canary != nullptr) return remove_candidate(*this, std::string(canary->hash()));
  if (previous == nullptr)
    fail(ErrorCode::InvalidArgument,
         "there is no earlier version in service: load one by its hash");
  place(VersionPtr(previous), Role::Live);
  previous = nullptr;  // A second roll-back must not bring the bad version back.
}

void Deployment::withdraw(std::string_view version) {
  if (!version.empty()) return remove_candidate(*this, find_candidate(*this, version)->hash());
  shadows.clear();
  canary = nullptr;
  share = 0;
}

void Deployment::describe(JsonWriter& json) const {
  json.member("name", name()).member("live", live->hash());
  if (canary != nullptr) json.member("canary", canary->hash()).member("share", share);
  json.key("shadows").begin_array();
  for (const VersionPtr& shadow : shadows) json.value(shadow->hash());
  json.end_array();
  if (previous != nullptr) json.member("previous", previous->hash());
}

}  // namespace tael::decision
