#include "decision/engine/deployer.h"

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/strings.h"
#include "decision/engine/archive.h"
#include "decision/engine/deployment_note.h"

namespace tael::decision {
namespace {

using VersionPtr = Deployment::VersionPtr;

constexpr std::string_view kUploadedSetting = "uploaded decisions";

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

// A change brings in at most one.
VersionPtr new_version(const Deployment& before, const Deployment& after) {
  const std::vector<VersionPtr> had = before.placed();
  for (const VersionPtr& version : after.placed()) {
    if (std::ranges::count(had, version->hash(), &Version::hash) == 0) return version;
  }
  return nullptr;
}

}  // namespace

Deployer::Deployer(DecisionEngine& engine)
    : engine_(engine), log_(*engine.stores().log()), loader_(engine.stores(), engine.backend()) {
  if (engine.stores().is_shared()) fleet_.emplace(engine, loader_);
}

bool Deployer::is_in_service(const std::string& name) const {
  return std::ranges::count(engine_.deployments(), name, &Deployment::name) > 0;
}

VersionPtr Deployer::resume(const std::string& folder, bool is_polled) {
  const VersionPtr version = loader_.from_folder(folder);
  const std::string& name = version->decision().name;
  const std::string& root = version->decision().files.root();
  engine_.require_unused_name(name, folder);
  {
    const std::lock_guard lock(mutex_);
    join(name, root, version);
  }
  const std::string folder_setting = "folder of " + name;
  const std::string path = std::filesystem::canonical(root);
  const bool is_meant = is_polled || (!fleet_ && log_.setting(folder_setting) != path);
  DeploymentPtr deployment = engine_.find(name);
  if (is_meant && !deployment->has_seen(version->hash())) {
    deployment = change(name, {"the folder"}, [&](Deployment& next) {
      if (next.has_seen(version->hash())) return;
      next.place(version, Role::Live);
      next.folder_version = version->hash();
    });
  }
  log_.keep_setting(folder_setting, path, false);
  if (deployment->live->hash() != version->hash()) {
    engine_.stores().warn(
        fmt::format("'{0}' answers with the version {1}, as it did before, and not with the {2} in "
                    "{3}. To put that one live: tael deploy {3} --to URL",
                    name, deployment->live->hash(), version->hash(), folder));
  }
  return version;
}

void Deployer::join(const std::string& name, const std::string& folder,
                    const VersionPtr& in_folder) {
  std::optional<std::string> note = log_.setting(deployment_setting(name));
  if (fleet_) note = fleet_->starting_note(name, note);
  if (!note && in_folder == nullptr) return;
  Deployment deployment{.folder = folder};
  if (note) {
    deployment = restore(*note, name, folder, in_folder);
  } else {
    deployment.place(in_folder, Role::Live);
    deployment.folder_version = in_folder->hash();
    deployment.changed_by = {"the folder"};
  }
  deployment.is_shared = fleet_.has_value();
  engine_.put(std::move(deployment), true);
  if (!fleet_) return;
  fleet_->follow(name);
  fleet_->report();
}

Deployment Deployer::restore(const std::string& note, const std::string& name,
                             const std::string& folder, const VersionPtr& in_folder) {
  const std::string live = NoteHeading(note).live;
  Deployment deployment = read_note(note, folder, [&](const std::string& hash, bool answers) {
    const auto load = [&] {
      return fleet_ ? fleet_->version(name, hash, folder) : loader_.from_copy(hash, name, folder);
    };
    if (hash == live || (fleet_ && answers)) return load();
    VersionPtr version;
    const Status status = attempt([&] {
      const VersionPtr loaded = load();
      require_tables(*loaded, folder);
      version = loaded;
    });
    if (!status.ok()) engine_.stores().warn("a version is no longer in service: " + status.message);
    return version;
  });
  const Decision& decision = deployment.live->decision();
  if (!decision.has_its_tables() && in_folder != nullptr &&
      !deployment.has_seen(in_folder->hash()) &&
      differ_only_in_tables(decision, in_folder->decision())) {
    deployment.place(in_folder, Role::Live);
    deployment.folder_version = in_folder->hash();
    deployment.changed_by = {"the folder"};
    ++deployment.revision;
  }
  require_tables(*deployment.live, folder);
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
    at_place(in_quotes(name), [&] { join(name, "", nullptr); });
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

Deployer::DeploymentPtr Deployer::change(const std::string& name, const Author& author,
                                         FunctionRef<void(Deployment&)> edit) {
  return make_change(name, author, [&](Deployment& next) {
    const Deployment before = next;
    edit(next);
    next.hold_for_approval(before, author);
  });
}

Deployer::DeploymentPtr Deployer::approve(const std::string& name, const Author& author,
                                          std::string_view version, Role role, double share) {
  return make_change(name, author,
                     [&](Deployment& next) { next.approve(version, role, share, author); });
}

Deployer::DeploymentPtr Deployer::make_change(const std::string& name, const Author& author,
                                              FunctionRef<void(Deployment&)> edit) {
  const std::lock_guard lock(mutex_);
  // It ends the announcement, however this returns.
  const auto end = [&name](Fleet* each) { each->end_announcement(name); };
  const std::unique_ptr<Fleet, decltype(end)> announcer(fleet(), end);
  for (VersionPtr announced;;) {
    if (fleet_) fleet_->follow(name);
    const DeploymentPtr current = engine_.find(name);
    Deployment next = *current;
    next.proposed_by = {};
    const std::string unchanged = note_of(next);
    edit(next);
    if (note_of(next) == unchanged) return current;
    ++next.revision;
    next.changed_by = author;
    if (!fleet_) return engine_.put(std::move(next), true);
    if (const VersionPtr fresh = new_version(*current, next); fresh && fresh != announced)
      fleet_->announce(*current, *(announced = fresh));
    else if (fleet_->replace(*current, std::move(next)))
      return engine_.find(name);
  }
}

Deployer::DeploymentPtr Deployer::add(const VersionPtr& version, const Author& author) {
  const std::lock_guard lock(mutex_);
  const std::string& name = version->decision().name;
  if (is_in_service(name) || (fleet_ && !fleet_->store().standing(name).deployment.empty()))
    fail(ErrorCode::InvalidArgument, "there is a decision {} already", in_quotes(name));
  if (version->decision().service.needs_second_key) {
    fail(ErrorCode::InvalidArgument,
         "a decision that needs a second key cannot begin with an upload: serve its folder once");
  }
  Deployment deployment{.changed_by = author, .is_shared = fleet_.has_value()};
  deployment.place(version, Role::Live);
  keep_uploaded(name);
  engine_.put(std::move(deployment), true);
  if (fleet_) fleet_->follow(name);
  return engine_.find(name);
}

void Deployer::follow() {
  const std::lock_guard lock(mutex_);
  if (fleet_) fleet_->follow_all();
  if (Clock::now() < look_for_uploads_) return;
  look_for_uploads_ = Clock::now() + std::chrono::seconds(1);
  loader_.remove_unused_uploads();
  if (fleet_) join_uploaded(fleet_->store().uploaded_decisions());
}

void Deployer::report() {
  if (!fleet_) return;
  fleet_->report();
  for (const DeploymentPtr& deployment : engine_.deployments()) deployment->lists->follow();
}

}  // namespace tael::decision
