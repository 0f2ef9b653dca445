// How the decision engine puts versions into service.

#include <algorithm>
#include <thread>

#include "base/error.h"
#include "base/settings.h"
#include "base/strings.h"
#include "decision/engine/archive.h"
#include "decision/engine/decision_engine.h"
#include "decision/engine/deployment_note.h"
#include "decision/engine/window_builder.h"

namespace tael::decision {
namespace {

std::string only_tenant_setting(const std::string& name) { return "only tenant " + name; }

bool needs_one_tenant(const Version& version) {
  return version.decision().service.tenants == Tenants::Unsaid && !version.series_ids().empty();
}

[[noreturn]] void refuse_tenants(const Version& version, std::span<const std::string> tenants) {
  fail(ErrorCode::InvalidArgument,
       "'{}' has windows and several tenants ({}), so its decision.yaml must say 'tenants: "
       "separate', for each to see only its own events, or 'tenants: shared'",
       version.decision().name, list_in_quotes(tenants));
}

std::vector<int64_t> series_of(std::span<const Deployment::VersionPtr> versions) {
  std::vector<int64_t> series;
  for (const Deployment::VersionPtr& version : versions)
    std::ranges::copy(version->series_ids(), std::back_inserter(series));
  return series;
}

}  // namespace

DecisionEngine::DeploymentPtr DecisionEngine::put(Deployment deployment, bool kept) {
  const std::lock_guard one_at_a_time(change_mutex_);
  const std::string name = deployment.name();
  if (deployment.lists == nullptr) deployment.lists = std::make_shared<LiveLists>(name, stores_);
  const ListsAsOf lists(deployment.lists->edits(), deployment.lists->now());
  const std::vector<Deployment::VersionPtr> coming = deployment.all();
  const Intake before = *intake_of(name);
  check_fitness(deployment);
  Intake intake{.versions = coming};
  try {
    if (stores_.log() != nullptr) prepare(name, before.versions, coming);
    for (const Deployment::VersionPtr& version : {deployment.live, deployment.canary}) {
      if (version != nullptr && stores_.is_shared())
        inherit_completeness(stores_.store(), *version, coming);
    }
    std::vector<Graphs::Lease> graphs;
    for (const Deployment::VersionPtr& version : coming)
      version->open_graphs(stores_.store(), graphs);
    deployment.graphs = std::move(graphs);
    intake.former_ids_until = settle_id_sharing(deployment);
    if (stores_.log() != nullptr && kept)
      stores_.log()->keep_setting(deployment_setting(name), note_of(deployment), true);
  } catch (...) {
    // A series that cannot be marked as paused must go on being fed.
    if (attempt([&] { stores_.store().feed_only(name, series_of(before.versions)); }).ok())
      replace_intake(name, before);
    throw;
  }
  if (stores_.redis() == nullptr && deployment.live->decision().reads_redis())
    stores_.warn(fmt::format("'{}' has look-ups in Redis, which all fail without {}", name,
                             setting_name("--redis URL", "the setting redis")));

  // The change stands by now, so if the old series cannot be paused they are fed beside the new.
  const Status retirement = attempt([&] {
    stores_.store().feed_only(name, series_of(coming));
    if (stores_.log() != nullptr) list_in_service(name, coming);
  });
  if (!retirement.ok()) std::ranges::copy(before.versions, std::back_inserter(intake.versions));
  replace_intake(name, std::move(intake));
  DeploymentPtr published = std::make_shared<Deployment>(std::move(deployment));
  DeploymentPtr retired;  // Freed after the lock is.
  const std::lock_guard lock(mutex_);
  retired = std::exchange(deployments_[name], published);
  return published;
}

void DecisionEngine::watch_shared_store() {
  if (!stores_.is_shared()) return;
  const std::lock_guard lock(change_mutex_);
  needs_refilling_ |= stores_.heed_identity();
  if (!needs_refilling_) return;
  for (const DeploymentPtr& deployment : deployments()) {
    const ListsAsOf lists(deployment->lists->edits(), deployment->lists->now());
    prepare(deployment->name(), deployment->all(), deployment->all());
  }
  needs_refilling_ = false;
}

void DecisionEngine::check_fitness(const Deployment& deployment) {
  const std::vector<Deployment::VersionPtr> versions = deployment.all();
  for (const Deployment::VersionPtr& version : versions) {
    const auto open_sources = [&] {
      for (const auto& each : version->decision().features.sources) stores_.sources().open(*each);
    };
    // With no other role it answers only dry runs, so it may lack a secret until it comes back.
    if (version == deployment.previous && std::ranges::count(versions, version) == 1) {
      attempt(open_sources);
      continue;
    }
    open_sources();
    if (needs_one_tenant(*version) && stores_.tenants().size() > 1)
      refuse_tenants(*version, stores_.tenants());
    if (stores_.retention() && *stores_.retention() < version->decision().service.keep_ids) {
      fail(ErrorCode::InvalidArgument,
           "--retention is shorter than the keep_ids of '{}', and an id lasts only as long as its "
           "record",
           deployment.name());
    }
  }
  if (stores_.log() != nullptr && stores_.tenants().size() == 1)
    stores_.log()->keep_setting(only_tenant_setting(deployment.name()), stores_.tenants()[0],
                                false);
}

// Requests go on meanwhile. They begin to feed the new windows before the log is read, so every
// event reaches those in one way or the other, and one that comes both ways counts once.
void DecisionEngine::prepare(const std::string& name,
                             std::span<const Deployment::VersionPtr> serving,
                             std::span<const Deployment::VersionPtr> coming) {
  Intake both = *intake_of(name);
  for (const Deployment::VersionPtr& version : coming) {
    if (std::ranges::count(serving, version) == 0) both.versions.push_back(version);
  }
  list_in_service(name, both.versions);
  for (const Deployment::VersionPtr& version : coming)
    keep_version(version->decision(), *stores_.folder(), *stores_.log());
  for (const Deployment::VersionPtr& version : coming) {
    WindowBuilder builder(stores_, *version);
    if (!builder.has_work()) continue;
    builder.copy_related(both.versions);
    replace_intake(name, both);
    builder.catch_up();
  }
}

void DecisionEngine::list_in_service(const std::string& name,
                                     std::span<const Deployment::VersionPtr> versions) {
  std::vector<std::string> hashes;
  std::vector<std::string> event_types;
  for (const Deployment::VersionPtr& version : versions) {
    hashes.push_back(version->hash());
    for (int32_t i = 1; i < std::ssize(version->decision().features.event_types); ++i)
      event_types.emplace_back(version->stored_name(i));
  }
  stores_.log()->keep_setting("in service " + name, join(hashes), false);
  stores_.log()->declare_event_types(name, event_types);
}

// Returns until when an id may be held from before tenants shared them.
int64_t DecisionEngine::settle_id_sharing(const Deployment& deployment) {
  DecisionLog* log = stores_.log();
  if (log == nullptr) return INT64_MIN;
  const std::string setting = "shares ids since " + deployment.name();
  const std::string since = log->setting(setting).value_or("");
  const Contract& contract = deployment.live->decision().service;
  if (contract.tenants != Tenants::Shared) {
    if (!since.empty()) log->keep_setting(setting, "", false);
    return INT64_MAX;  // A canary may share them.
  }
  const int64_t time = since.empty() ? wall_time() : std::stoll(since);
  log->keep_setting(setting, std::to_string(time), false);
  return time + contract.keep_ids;
}

void DecisionEngine::replace_intake(const std::string& name, Intake intake) {
  std::unique_lock lock(mutex_);
  IntakePtr old = std::exchange(intakes_[name], std::make_shared<Intake>(std::move(intake)));
  lock.unlock();
  const std::weak_ptr<const Intake> under_way = std::exchange(old, nullptr);
  while (!under_way.expired()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

void DecisionEngine::admit_tenant(const Version& version, std::string_view tenant, bool claims) {
  if (!stores_.tenants().empty() || !needs_one_tenant(version)) return;
  const std::string& name = version.decision().name;
  const std::lock_guard lock(tenants_mutex_);
  if (!only_tenants_.contains(name)) {
    if (!claims && !(stores_.log() && stores_.log()->setting(only_tenant_setting(name)))) return;
    std::string first(tenant);
    if (DecisionLog* log = stores_.log()) {
      first = log->setting(only_tenant_setting(name)).value_or(first);
      log->keep_setting(only_tenant_setting(name), first, false);
    }
    only_tenants_[name] = first;
  }
  if (only_tenants_[name] != tenant)
    refuse_tenants(version, std::array{only_tenants_[name], std::string(tenant)});
}

}  // namespace tael::decision
