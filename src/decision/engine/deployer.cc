#include "decision/engine/deployer.h"

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"
#include "decision/engine/deployment_note.h"

namespace tael::decision {
namespace {

// A change brings in at most one.
Deployment::VersionPtr new_version(const Deployment& before, const Deployment& after) {
  const std::vector<Deployment::VersionPtr> had = before.placed();
  for (const Deployment::VersionPtr& version : after.placed()) {
    if (std::ranges::count(had, version->hash(), &Version::hash) == 0) return version;
  }
  return nullptr;
}

}  // namespace

Deployer::Deployer(DecisionEngine& engine, ShareModel share_model)
    : engine_(engine),
      log_(*engine.stores().log()),
      loader_(engine.stores(), engine.backend(), std::move(share_model)) {
  if (engine.stores().is_shared()) fleet_.emplace(engine, loader_);
}

bool Deployer::is_in_service(const std::string& name) const {
  return std::ranges::count(engine_.deployments(), name, &Deployment::name) > 0;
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
  for (Deployment::VersionPtr announced;;) {
    if (fleet_) fleet_->follow(name);
    DeploymentPtr current = engine_.find(name);
    Deployment next = *current;
    next.proposed_by = {};
    const std::string unchanged = note_of(next);
    edit(next);
    if (note_of(next) == unchanged) return current;
    ++next.revision;
    next.changed_by = author;
    if (!fleet_) return engine_.put(std::move(next), true);
    if (const Deployment::VersionPtr fresh = new_version(*current, next);
        fresh && fresh != announced)
      fleet_->announce(*current, *(announced = fresh));
    else if (fleet_->replace(*current, std::move(next)))
      return engine_.find(name);
  }
}

Deployer::DeploymentPtr Deployer::add(const Deployment::VersionPtr& version, const Author& author) {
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
