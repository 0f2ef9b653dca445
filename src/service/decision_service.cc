#include "service/decision_service.h"

#include <filesystem>

#include "base/strings.h"
#include "connectors/postgres.h"
#include "decision/engine/archive.h"
#include "decision/log/removal.h"
#include "service/scheduled_models.h"
#include "serving/repository/model_source.h"
#include "telemetry/log.h"

namespace tael::service {
namespace {

using namespace std::chrono_literals;
using decision::Deployment;

// A worker spends most of a decision that reads Redis waiting for it, and those that wait together
// share their round trips.
int workers_with_redis(int cores) { return std::max(8 * cores, 32); }
// How often a replica looks for the fleet's changes.
constexpr auto kFollowInterval = 200ms;

// With keys, the tenants that have one. Without, any caller may be any tenant, but where
// only one is named beside the default, it remains to be seen whether both call.
std::vector<std::string> tenants_that_may_call(const Access& access) {
  if (access.keys.empty() && access.tenancy.tenants.size() == 2) return {};
  std::vector<std::string> names;
  for (int i = 0; i < std::ssize(access.tenancy.tenants); ++i) {
    const auto scores_as_it = [&](const auto& key) {
      return key.second.tenant == i && key.second.rights.contains(Right::Score);
    };
    if (access.keys.empty() || std::ranges::any_of(access.keys, scores_as_it))
      names.push_back(access.tenancy.tenants[i].name);
  }
  return names;
}

decision::StoreOptions store_options_of(const DecisionOptions& given, const Access& access) {
  decision::StoreOptions options = *given.stores;
  options.tenants = tenants_that_may_call(access);
  options.retention = given.retention;
  options.warn = [](const std::string& message) {
    log(LogLevel::Warning, "decisions", {{"warning", message}});
  };
  return options;
}

bool answers_with(const Deployment& deployment, bool (decision::Decision::*has_it)() const) {
  return (deployment.live->decision().*has_it)() ||
         (deployment.canary != nullptr && (deployment.canary->decision().*has_it)());
}

uint64_t fingerprint_of_folder(const std::string& folder) {
  return serving::ModelSource{.path = folder}.fingerprint();
}

}  // namespace

std::vector<std::string> take_decision_folders(std::vector<std::string>& paths) {
  std::vector<std::string> folders;
  std::erase_if(paths, [&](const std::string& path) {
    const std::filesystem::path name = std::filesystem::path(path).filename();
    if (name == "decision.yaml" || name == "decision.yml" || decision::find_decision_file(path)) {
      folders.push_back(path);
      return true;
    }
    std::error_code no_folder;
    if (!std::filesystem::is_directory(path, no_folder)) return false;
    for (const std::string& entry : serving::list_folder(path)) {
      const std::string inner = std::filesystem::path(path) / entry;
      if (decision::find_decision_file(inner)) folders.push_back(inner);
    }
    return false;
  });
  return folders;
}

DecisionService::DecisionService(DecisionOptions options, const BackendFactory& backends,
                                 Service& service)
    : options_(std::move(options)),
      service_(service),
      engine_(store_options_of(options_, service.access), backends(options_.device)),
      deployer_(engine_, schedule_large_models(options_)),
      workers_(service.access.tenancy,
               engine_.stores().redis() ? workers_with_redis(options_.threads) : options_.threads,
               options_.max_queued) {
  // Requests report a Redis that is away.
  reporting_.repeat(kFollowInterval, [this] { attempt([&] { deployer_.report(); }); });
  for (const std::string& folder : options_.folders) {
    const Deployment::VersionPtr version = deployer_.resume(
        folder, std::to_string(fingerprint_of_folder(folder)), options_.poll_interval.has_value());
    names_[folder] = version->decision().name;
    watches_[version->decision().name].version = version->hash();
  }
  deployer_.resume_uploaded();
  stage_candidates();
  announce();
  log(LogLevel::Info, "recording",
      {{"state", options_.stores->state.path},
       {"store", engine_.stores().is_shared() ? "redis" : "embedded"},
       {"encryption", engine_.stores().vault().has_key() ? "on" : "off"}});

  for (const std::string& target : options_.sinks) {
    shippers_.emplace_back(*engine_.stores().folder(),
                           decision::SinkOptions{target, options_.kafka, options_.retention, true},
                           [](const std::string& message) {
                             log(LogLevel::Warning, "shipping", {{"warning", message}});
                           });
  }

  if (options_.poll_interval)
    administration_.repeat(*options_.poll_interval, [this] { follow_folders(); });
  following_.repeat(kFollowInterval, [this] {
    attempt([&] { deployer_.follow(); });
    announce();
  });
  upkeep_.post([this] { tidy_state(); });
  upkeep_.repeat(1s, [this] {
    watch_clock();
    attempt([&] { engine_.watch_shared_store(); });  // Requests report a Redis that is away.
    if (Clock::now() - tidied_at_ > 10min) tidy_state();
  });
}

DecisionService::~DecisionService() {
  if (deployer_.fleet() != nullptr) deployer_.fleet()->stop();
  for (const std::string& folder : options_.folders) {
    attempt([&] {
      deployer_.note_stop(names_.at(folder), std::to_string(fingerprint_of_folder(folder)));
    });
  }
  stopping_ = true;
  engine_.stores().sources().stop();
}

void DecisionService::stage_candidates() {
  std::vector<decision::Deployer::Flag> flags;
  if (!options_.canary.empty())
    flags.push_back({options_.canary, decision::Role::Canary, options_.canary_share});
  for (const std::string& folder : options_.shadows)
    flags.push_back({folder, decision::Role::Shadow});
  deployer_.stage(flags);
}

void DecisionService::announce() {
  const std::lock_guard lock(announcements_mutex_);
  for (const auto& deployment : engine_.deployments()) {
    const std::string state = fmt::format("{} {}", deployment->revision, deployment->live->hash());
    if (std::exchange(announced_[deployment->name()], state) == state) continue;
    std::vector<std::string> shadows;
    for (const auto& shadow : deployment->shadows) shadows.push_back(shadow->hash());
    log(LogLevel::Info, "deciding",
        {{"decision", deployment->name()},
         {"version", deployment->live->hash()},
         {"canary", deployment->canary ? deployment->canary->hash() : "none"},
         {"shadows", shadows.empty() ? "none" : join(shadows, ",")},
         {"by", deployment->changed_by.text()}});
  }
}

bool DecisionService::is_ready() {
  engine_.stores().folder()->health().check_files();
  const decision::Fleet* fleet = deployer_.fleet();
  return !engine_.stores().log()->is_failing() && (fleet == nullptr || !fleet->is_behind());
}

void DecisionService::expose(Exposition& out) {
  stats_.expose(engine_, out);
  for (const decision::Shipper& shipper : shippers_) {
    const Exposition::Labels sink{{"sink", shipper.address()}};
    const decision::ShippingCursor::Lag lag = shipper.lag();
    out.gauge("tael_log_unshipped_entries", "Entries of the log that a sink lacks", sink,
              lag.entries);
    out.gauge("tael_log_shipping_lag_seconds", "The age of the oldest of those", sink, lag.seconds);
    out.gauge("tael_log_shipping_failing", "1 while a sink refuses, or is away", sink,
              shipper.is_failing());
  }
}

std::string DecisionService::fleet_log_url() const {
  const auto found = std::ranges::find_if(options_.sinks, is_postgres_url);
  return found != options_.sinks.end() ? *found : "";
}

// Handing a cheap decision to another thread would cost more than making it.
bool DecisionService::may_run_here(const Deployment& deployment) const {
  constexpr int64_t kCheapNanoseconds = 300'000;
  const bool waits = options_.stores->shares_state ||
                     answers_with(deployment, &decision::Decision::reads_redis) ||
                     answers_with(deployment, &decision::Decision::shares_models);
  // The queue is where tenants get their shares.
  const bool is_contested = service_.access.tenancy.tenants.size() > 1 || workers_.has_backlog();
  return !waits && !is_contested && usual_nanoseconds_ < kCheapNanoseconds;
}

// Other decisions begin while this one waits for its batch, and so they fill it, or the next.
DecisionWorkers::Task DecisionService::on_worker(const Deployment& deployment,
                                                 DecisionWorkers::Task decide) {
  if (!answers_with(deployment, &decision::Decision::shares_models)) return decide;
  return [this, decide = std::move(decide)] { workers_.while_waiting(decide); };
}

void DecisionService::decide(const std::string& name, const Caller& caller, std::string_view body,
                             Replied replied) {
  submit(name, caller, {.body = body, .received = caller.received}, false, std::move(replied));
}

void DecisionService::submit(const std::string& name, const Caller& caller,
                             decision::Request request, bool must_run_here, Replied replied) {
  decision::DecisionEngine::DeploymentPtr deployment;
  Status status = service_.accounts.admit(caller.tenant, caller.received);
  if (status.ok()) status = attempt([&] { deployment = engine_.find(name); });
  if (!status.ok()) {
    service_.accounts.record(caller.tenant, status, {}, {}, caller.received);
    return replied({status});
  }

  const TraceContext context = service_.tracer.begin(caller.trace);
  const auto done = [this, name, caller, context,
                     replied = std::move(replied)](decision::Reply reply) {
    account_for(name, caller, context, reply);
    replied(std::move(reply));
  };
  request.tenant = service_.access.tenancy.tenants[caller.tenant].name;
  request.deadline = caller.deadline;
  // Requests that keep their order wait for their sources one by one.
  if (!must_run_here) {
    request.resume = [this, deployment, tenant = caller.tenant](DecisionWorkers::Task rest) {
      workers_.resume(tenant, on_worker(*deployment, std::move(rest)));
    };
  }
  const auto run = [this, deployment, request, trace_id = context.trace_id,
                    done](bool is_turned_away = false) {
    decision::Request whole = request;
    whole.trace_id = trace_id;
    whole.is_turned_away = is_turned_away;
    engine_.decide(deployment, whole, done);
  };
  if (must_run_here || may_run_here(*deployment)) return run();
  if (workers_.enqueue(caller.tenant, on_worker(*deployment, run))) return;
  // An answer for overload has to claim its id, and this thread must not wait for Redis.
  if (!options_.stores->shares_state) return run(true);
  decision::Reply refusal{
      .status = {Status::Unavailable, "no decision was made (overload): the queue is full", 100ms},
      .cause = decision::Cause::Overload};
  refusal.times.fill(Clock::now());
  done(std::move(refusal));
}

void DecisionService::add_event(const std::string& name, const Caller& caller,
                                std::string_view body, Replied replied) {
  submit_event(name, caller, {.body = body}, false, std::move(replied));
}

void DecisionService::submit_event(const std::string& name, const Caller& caller,
                                   decision::Request request, bool must_run_here, Replied replied) {
  const auto done = [this, name, caller, replied = std::move(replied)](decision::Reply reply) {
    const TimePoint now = Clock::now();
    service_.accounts.record(caller.tenant, reply.status, {}, now - caller.received, now);
    if (reply.status.ok()) stats_.add_event(name, reply);
    replied(std::move(reply));
  };
  if (const Status status = service_.accounts.admit(caller.tenant, caller.received); !status.ok())
    return done({status});
  request.tenant = service_.access.tenancy.tenants[caller.tenant].name;
  const auto run = [this, name, request, done] { engine_.add_event(name, request, done); };
  if (must_run_here || !options_.stores->shares_state) return run();
  if (!workers_.enqueue(caller.tenant, run))
    done({{Status::Unavailable, "the queue is full", 100ms}});
}

void DecisionService::follow_up(const std::string& name, const Caller& caller,
                                decision::FollowUpMessage message, Replied replied) {
  const auto done = [this, caller, replied = std::move(replied)](const Status& status,
                                                                 std::string answer = {}) {
    const TimePoint now = Clock::now();
    service_.accounts.record(caller.tenant, status, {}, now - caller.received, now);
    replied({status, std::move(answer)});
  };
  if (const Status status = service_.accounts.admit(caller.tenant, caller.received); !status.ok())
    return done(status);
  if (message.tenant.empty()) message.tenant = service_.access.tenancy.tenants[caller.tenant].name;
  const auto run = [this, name, message = std::move(message), done] {
    const Status refusal = attempt([&] {
      const auto deployment = engine_.find(name);
      const auto find_version = [&](const std::string& hash) {
        if (const auto version = deployment->find(hash)) return version->shared_decision();
        return decision::load_kept_version(engine_.stores().folder(), hash,
                                           {engine_.backend(), name});
      };
      decision::FollowUpRecorder(engine_.stores())
          .record({deployment->live->decision(), *deployment->lists, find_version}, message, done);
    });
    if (!refusal.ok()) done(refusal);
  };
  if (!workers_.enqueue(caller.tenant, run))
    done({Status::Unavailable, "the queue is full", 100ms});
}

void DecisionService::dry_run(const std::string& name, const Caller& caller, std::string_view body,
                              decision::DryRun options, Replied replied) {
  const auto done = [this, caller, replied = std::move(replied)](decision::Reply reply) {
    const TimePoint now = Clock::now();
    service_.accounts.record(caller.tenant, reply.status, {}, now - caller.received, now);
    replied(std::move(reply));
  };
  if (const Status status = service_.accounts.admit(caller.tenant, caller.received); !status.ok())
    return done({status});
  const auto run = [this, name, body, caller, options = std::move(options), done] {
    const decision::Request request{.body = body,
                                    .tenant = service_.access.tenancy.tenants[caller.tenant].name,
                                    .deadline = caller.deadline};
    decision::Reply reply;
    Status thrown;
    workers_.while_waiting([&] {
      thrown = attempt([&] { reply = engine_.dry_run(*engine_.find(name), request, options); });
    });
    done(thrown.ok() ? std::move(reply) : decision::Reply{thrown});
  };
  if (!workers_.enqueue(caller.tenant, run))
    done({{Status::Unavailable, "the queue is full", 100ms}});
}

void DecisionService::account_for(const std::string& name, const Caller& caller,
                                  const TraceContext& context, const decision::Reply& reply) {
  using decision::Reply;
  const TimePoint now = Clock::now();
  const auto& times = reply.times;
  if (!reply.outcome.empty()) {
    const int64_t taken =
        std::chrono::nanoseconds(times[Reply::Reasons] - times[Reply::Began]).count();
    // A pause of the whole process says nothing about the decision.
    usual_nanoseconds_ += (std::min<int64_t>(taken, 2'000'000) - usual_nanoseconds_) / 64;
  }
  stats_.add_decision(name, reply, caller.received);
  service_.accounts.record(caller.tenant, reply.status, times[Reply::Began] - caller.received,
                           now - caller.received, now);

  const LogLevel severity =
      reply.status.code == Status::Internal ? LogLevel::Error : LogLevel::Debug;
  if (!context.sampled && !logs(severity)) return;
  const std::string& tenant = service_.access.tenancy.tenants[caller.tenant].name;
  const std::string status(code_name(reply.status.code));
  log(severity, "request",
      {{"decision", name},
       {"version", reply.version},
       {"tenant", tenant},
       {"status", status},
       {"ms", fmt::format("{:.3f}", 1e3 * to_seconds(now - caller.received))},
       {"trace_id", context.trace_id}});
  if (!context.sampled) return;
  Trace trace{.context = context,
              .whole = {"decide", caller.received, now},
              .attributes = {{"tael.decision", name},
                             {"tael.version", reply.version},
                             {"tael.tenant", tenant},
                             {"tael.status", status}},
              .failed = !reply.status.ok()};
  if (reply.cause) trace.attributes.emplace_back("tael.fallback", cause_name(*reply.cause));
  for (size_t i = 0; i < Reply::kSteps; ++i)
    trace.stages.push_back({kStepNames[i], i == 0 ? caller.received : times[i - 1], times[i]});
  service_.tracer.record(std::move(trace));
}

void DecisionService::follow_folders() {
  for (const auto& current : engine_.deployments()) {
    if (current->folder.empty()) continue;
    const Status status = attempt([&] {
      const uint64_t fingerprint = fingerprint_of_folder(current->folder);
      // Files that are being copied look changed at every poll, so a change waits for a quiet one.
      FolderWatch& watch = watches_[current->name()];
      if (std::exchange(watch.last_seen, fingerprint) != fingerprint) return;
      if (std::exchange(watch.last_tried, fingerprint) == fingerprint) return;
      const Deployment::VersionPtr version =
          deployer_.loader().from_folder(current->folder, current->name());
      if (version->hash() == watch.version || fingerprint_of_folder(current->folder) != fingerprint)
        return;
      deployer_.change(current->name(), {"the folder"}, [&](Deployment& deployment) {
        // It may have been staged from here, or put live by a replica that saw it first.
        if (std::exchange(deployment.folder_version, version->hash()) != version->hash())
          deployment.place(version, decision::Role::Live);
      });
      watch.version = version->hash();
      announce();
    });
    // A file that a program still has open may be closed with no further change.
    if (status.code == Status::Unavailable) watches_[current->name()].last_tried = 0;
    if (!status.ok())
      log(LogLevel::Error, "failed to load",
          {{"decision", current->name()}, {"error", status.message}});
  }
}

void DecisionService::watch_clock() {
  const int64_t step = decision::wall_clock_step() / 1'000'000;
  if (std::abs(step - std::exchange(clock_step_, step)) > 1 && step != 0)
    log(LogLevel::Warning, "the clock has stepped", {{"seconds", std::to_string(step)}});
}

void DecisionService::tidy_state() {
  constexpr int64_t kHour = int64_t{3600} * 1'000'000;
  const Duration running = Clock::now() - std::exchange(tidied_at_, Clock::now());
  const Status status = attempt([&] {
    const decision::StateFolder& folder = *engine_.stores().folder();
    const int64_t now = advance_trusted_time(folder, std::max(running, Duration()));
    const int64_t hours_ahead = (decision::wall_time() - now) / kHour;
    if (!std::exchange(is_expiry_behind_, hours_ahead > 0) && is_expiry_behind_) {
      log(LogLevel::Warning,
          "the clock is far ahead of the state folder's last use, so expiry catches up slowly",
          {{"hours", std::to_string(hours_ahead)}});
    }
    expire_events(folder, now, [&] {
      std::this_thread::sleep_for(10ms);  // Requests come first.
      return !stopping_;
    });
    if (options_.retention && !stopping_) expire_records(folder, now - *options_.retention);
    for (decision::Shipper& shipper : shippers_) shipper.expire(now);
  });
  if (!status.ok())
    log(LogLevel::Error, "cannot tidy the state folder", {{"error", status.message}});
}

}  // namespace tael::service
