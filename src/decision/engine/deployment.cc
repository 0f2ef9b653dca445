#include "decision/engine/deployment.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace tael::decision {
namespace {

constexpr size_t kMostShadows = 8;
constexpr size_t kMostRecent = 200;
constexpr size_t kRecentDigits = 16;
constexpr std::array<std::string_view, 3> kRoleNames = {"live", "canary", "shadow"};

void remove_candidate(Deployment& deployment, const std::string& hash) {
  std::erase_if(deployment.shadows, [&](const auto& shadow) { return shadow->hash() == hash; });
  if (deployment.proposal && deployment.proposal->version->hash() == hash)
    deployment.proposal.reset();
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

void write_author(std::string_view key, const Author& author, JsonWriter& json) {
  if (author.name.empty()) return;
  json.key(key).begin_object().member("name", author.name);
  if (!author.key.empty()) json.member("key", author.key);
  json.end_object();
}

// The version that answers more customers than it did. Going back to the previous one is no such
// change: it was approved once, and a roll-back must not wait for anybody.
std::optional<Deployment::Proposal> rise_between(const Deployment& before,
                                                 const Deployment& after) {
  if (after.live != before.live && after.live != before.previous)
    return Deployment::Proposal{after.live, Role::Live};
  if (after.canary != nullptr && (after.canary != before.canary || after.share > before.share))
    return Deployment::Proposal{after.canary, Role::Canary, after.share};
  return std::nullopt;
}

}  // namespace

std::string_view role_name(Role role) { return kRoleNames[static_cast<size_t>(role)]; }

Role parse_role(std::string_view name) {
  const auto found = std::ranges::find(kRoleNames, name);
  if (found == kRoleNames.end()) fail(ErrorCode::InvalidArgument, "'as' is live, canary or shadow");
  return static_cast<Role>(found - kRoleNames.begin());
}

void RecentVersions::add(const std::string& hash) {
  if (contains(hash)) return;
  if (digits.size() >= kMostRecent) digits.erase(digits.begin());
  digits.push_back(hash.substr(0, kRecentDigits));
}

void RecentVersions::remove(const std::string& hash) {
  std::erase(digits, hash.substr(0, kRecentDigits));
}

bool RecentVersions::contains(const std::string& hash) const {
  return std::ranges::count(digits, hash.substr(0, kRecentDigits)) > 0;
}

void require_tables(const Version& version, const std::string& folder) {
  if (version.decision().has_its_tables()) return;
  fail(ErrorCode::InvalidArgument,
       "the version {} reads a table of customers, which a state folder does not keep: put that "
       "version's table back in {}",
       version.hash(), folder.empty() ? "a folder, and deploy that" : folder);
}

std::vector<Deployment::VersionPtr> Deployment::all() const {
  std::vector<VersionPtr> versions = placed();
  if (coming != nullptr) versions.push_back(coming);
  return versions;
}

std::vector<Deployment::VersionPtr> Deployment::placed() const {
  std::vector<VersionPtr> versions{live, canary};
  versions.insert(versions.end(), shadows.begin(), shadows.end());
  versions.push_back(previous);
  if (proposal) versions.push_back(proposal->version);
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
    return event_type && version->decision().features.event_types[*event_type].knows(field);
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
  require_tables(*version, folder);
  seen.add(version->hash());
  if (role == Role::Live)
    held_back.remove(version->hash());
  else
    held_back.add(version->hash());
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
  held_back.add(previous->hash());
  previous = nullptr;  // A second roll-back must not bring the bad version back.
}

void Deployment::withdraw(std::string_view version) {
  if (proposal && proposal->version->hash().starts_with(version)) {
    const VersionPtr proposed = std::exchange(proposal, std::nullopt)->version;
    if (!version.empty()) return remove_candidate(*this, proposed->hash());
  }
  if (!version.empty()) return remove_candidate(*this, find_candidate(*this, version)->hash());
  shadows.clear();
  canary = nullptr;
  share = 0;
}

void Deployment::hold_for_approval(const Deployment& before, const Author& author) {
  std::optional<Proposal> rise = rise_between(before, *this);
  const auto needs_key = [](const VersionPtr& each) {
    return each->decision().service.needs_second_key;
  };
  if (!rise || !(needs_key(rise->version) || needs_key(before.live))) return;
  live = before.live;
  previous = before.previous;
  canary = before.canary;
  share = before.share;
  shadows = before.shadows;
  proposal = std::move(rise);
  proposal->by = author;
  held_back.add(proposal->version->hash());
}

void Deployment::approve(std::string_view version, Role role, double canary_share,
                         const Author& author) {
  if (!proposal) fail(ErrorCode::InvalidArgument, "nothing waits for approval");
  const Proposal proposed = *proposal;
  if (version.empty() || !proposed.version->hash().starts_with(version) || role != proposed.role ||
      canary_share != proposed.share) {
    fail(ErrorCode::InvalidArgument,
         R"(say what you approve: the proposal is {{"version": "{}", "as": "{}"{}}})",
         proposed.version->hash(), role_name(proposed.role),
         proposed.share > 0 ? fmt::format(R"(, "share": {})", proposed.share) : "");
  }
  if (author.key.empty())
    fail(ErrorCode::InvalidArgument, "approval needs an API key, and this server has none");
  if (author.key == proposed.by.key)
    fail(ErrorCode::InvalidArgument, "this key made the proposal, so another must approve it");
  place(proposed.version, proposed.role, proposed.share);
  proposed_by = proposed.by;
}

void Deployment::describe(JsonWriter& json) const {
  json.member("name", name()).member("live", live->hash());
  if (canary != nullptr) json.member("canary", canary->hash()).member("share", share);
  json.key("shadows").begin_array();
  for (const VersionPtr& shadow : shadows) json.value(shadow->hash());
  json.end_array();
  if (previous != nullptr) json.member("previous", previous->hash());
  if (proposal) {
    json.key("proposal").begin_object().member("version", proposal->version->hash());
    json.member("as", role_name(proposal->role));
    if (proposal->role == Role::Canary) json.member("share", proposal->share);
    write_author("by", proposal->by, json);
    json.end_object();
  }
  json.member("revision", revision);
  write_author("by", changed_by, json);
  write_author("proposed_by", proposed_by, json);
}

}  // namespace tael::decision
