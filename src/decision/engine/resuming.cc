// How a Deployer finds the versions with which a server starts.

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/strings.h"
#include "decision/engine/archive.h"
#include "decision/engine/deployer.h"
#include "decision/engine/deployment_note.h"

namespace tael::decision {
namespace {

using VersionPtr = Deployment::VersionPtr;

constexpr std::string_view kUploadedSetting = "uploaded decisions";

std::string path_setting(const std::string& name) { return "folder of " + name; }
// It is empty while the server runs, and so after a crash.
std::string stop_setting(const std::string& name) { return "folder at the stop of " + name; }

void take_folder(const VersionPtr& version, Deployment& deployment) {
  deployment.place(version, Role::Live);
  deployment.folder_version = version->hash();
}

// As after a nightly export of the customers. Such a version has the same policy.
bool differ_only_in_tables(const Decision& one, const Decision& other) {
  return std::ranges::equal(one.files.all(), other.files.all(), [](const auto& a, const auto& b) {
    const bool are_tables = a.second.is_personal && b.second.is_personal;
    return a.first == b.first && (are_tables || a.second.digest == b.second.digest);
  });
}

std::string text_of_flag(const Version& version, Role role, double share) {
  return fmt::format("{:.16} {} {}", version.hash(), role_name(role), share);
}

// The one that a flag staged, if it is still as the flag left it.
VersionPtr staged_by(const Deployment& deployment, const std::string& flag) {
  if (deployment.canary != nullptr &&
      text_of_flag(*deployment.canary, Role::Canary, deployment.share) == flag)
    return deployment.canary;
  for (const VersionPtr& shadow : deployment.shadows) {
    if (text_of_flag(*shadow, Role::Shadow, 0) == flag) return shadow;
  }
  return nullptr;
}

}  // namespace

VersionPtr Deployer::resume(const std::string& folder, const std::string& fingerprint,
                            bool is_polled) {
  const VersionPtr version = loader_.from_folder(folder);
  const std::string& name = version->decision().name;
  engine_.require_unused_name(name, folder);
  const std::string path = std::filesystem::canonical(version->decision().files.root());
  const std::string at_stop = log_.setting(stop_setting(name)).value_or("");
  Start start{.name = name, .folder = version->decision().files.root(), .in_folder = version};
  start.is_chosen = is_polled || log_.setting(path_setting(name)) != path;
  start.is_edited = !at_stop.empty() && at_stop != fingerprint;
  {
    const std::lock_guard lock(mutex_);
    join(start);
  }
  log_.keep_setting(path_setting(name), path, false);
  log_.keep_setting(stop_setting(name), "", false);
  if (fleet_ && is_polled) {
    change(name, {"the folder"}, [&](Deployment& next) {
      if (!next.seen.contains(version->hash())) take_folder(version, next);
    });
  }
  if (const std::string live = engine_.find(name)->live->hash(); live != version->hash()) {
    engine_.stores().warn(
        fmt::format("'{0}' answers with the version {1}, as it did before, and not with the {2} in "
                    "{3}. To put that one live: tael deploy {3} --to URL",
                    name, live, version->hash(), folder));
  }
  return version;
}

void Deployer::note_stop(const std::string& name, const std::string& fingerprint) {
  log_.keep_setting(stop_setting(name), fingerprint, false);
}

void Deployer::join(const Start& start) {
  std::optional<std::string> note = log_.setting(deployment_setting(start.name));
  if (fleet_) note = fleet_->starting_note(start.name, note);
  if (!note && start.in_folder == nullptr) return;
  Deployment deployment{.folder = start.folder, .changed_by = {"the folder"}};
  if (note)
    deployment = restore(*note, start);
  else
    take_folder(start.in_folder, deployment);
  deployment.is_shared = fleet_.has_value();
  const auto put = [&] { engine_.put(std::move(deployment), true); };
  if (start.in_folder == nullptr || deployment.live == start.in_folder)
    put();
  else
    at_place("the version that was live, which is not the one in " + start.folder, put);
  if (!fleet_) return;
  fleet_->follow(start.name);
  fleet_->report();
}

Deployment Deployer::restore(const std::string& note, const Start& start) {
  const NoteHeading heading(note);
  const bool is_fleets = fleet_ && heading.is_shared;
  // An edit of a version that was staged or withdrawn has all that was wrong with that one.
  const bool is_meant = !is_fleets && (start.is_chosen ||
                                       (start.is_edited && heading.folder_version == heading.live));
  const bool is_replaced = is_meant && start.in_folder->hash() != heading.folder_version &&
                           !heading.held_back.contains(start.in_folder->hash());
  Deployment deployment = read_note(note, start.folder, [&](const std::string& hash, bool answers) {
    const auto load = [&] {
      return fleet_ ? fleet_->version(start.name, hash, start.folder)
                    : loader_.from_copy(hash, start.name, start.folder);
    };
    if (hash == heading.live ? !is_replaced : fleet_ && answers) return load();
    VersionPtr version = hash == heading.live ? start.in_folder : nullptr;
    const Status status = attempt([&] {
      const VersionPtr loaded = load();
      if (hash != heading.live) require_tables(*loaded, start.folder);
      version = loaded;
    });
    if (!status.ok()) engine_.stores().warn("a version is no longer in service: " + status.message);
    return version;
  });
  if (start.in_folder != nullptr && !deployment.held_back.contains(start.in_folder->hash())) {
    const Deployment before = deployment;
    const bool is_refreshed =
        !before.live->decision().has_its_tables() &&
        differ_only_in_tables(before.live->decision(), start.in_folder->decision());
    if (is_replaced || is_refreshed) {
      take_folder(start.in_folder, deployment);
      deployment.changed_by = {"the folder"};
      deployment.proposed_by = {};
      ++deployment.revision;
      if (!is_refreshed) deployment.hold_for_approval(before, deployment.changed_by);
    }
  }
  require_tables(*deployment.live, start.folder);
  return deployment;
}

std::vector<std::string> Deployer::own_uploaded() {
  JsonDocument document;
  std::vector<std::string> names;
  for (const JsonValue& name : document.parse(log_.setting(kUploadedSetting).value_or("[]")))
    names.emplace_back(name.text());
  return names;
}

void Deployer::keep_uploaded(const std::string& name) {
  std::vector<std::string> names = own_uploaded();
  if (std::ranges::count(names, name) == 0) names.push_back(name);
  std::string text;
  JsonWriter(text).array(names);
  log_.keep_setting(kUploadedSetting, text, false);
}

void Deployer::join_uploaded(const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (is_in_service(name)) continue;
    keep_uploaded(name);
    at_place(in_quotes(name), [&] { join({name}); });
  }
}

void Deployer::resume_uploaded() {
  const std::lock_guard lock(mutex_);
  join_uploaded(own_uploaded());
  if (fleet_) join_uploaded(fleet_->store().uploaded_decisions());
}

void Deployer::stage(const std::vector<Flag>& flags) {
  struct Staging {
    const Flag& flag;
    VersionPtr version;
    std::string text;
  };
  const std::vector<DeploymentPtr> all = engine_.deployments();
  std::vector<Staging> stagings;
  for (const Flag& flag : flags) {
    const VersionPtr version =
        loader_.from_folder(flag.folder, all.size() == 1 ? all[0]->name() : "");
    stagings.push_back({flag, version, text_of_flag(*version, flag.role, flag.share)});
  }
  const Author author{"the command line"};
  const auto withdraw_unflagged = [&](Deployment& next) {
    std::erase_if(next.flags, [&](const std::string& flag) {
      if (std::ranges::count(stagings, flag, &Staging::text) > 0) return false;
      if (const VersionPtr staged = staged_by(next, flag)) next.withdraw(staged->hash());
      return true;
    });
  };
  if (!fleet_) {
    for (const DeploymentPtr& deployment : all)
      change(deployment->name(), author, withdraw_unflagged);
  }
  for (const Staging& staging : stagings) {
    const auto place = [&](Deployment& next) {
      if (std::ranges::count(next.flags, staging.text) > 0) return;
      next.flags.push_back(staging.text);
      if (staging.version->hash() != next.live->hash())
        next.place(staging.version, staging.flag.role, staging.flag.share);
    };
    at_place(staging.flag.folder, [&] { change(staging.version->decision().name, author, place); });
  }
}

}  // namespace tael::decision
