#include "service/decision_stats.h"

namespace tael::service {
namespace {

using decision::Reply;

void expose_versions(const decision::Deployment& deployment, Exposition& out) {
  const auto expose = [&](const decision::Deployment::VersionPtr& version, const char* role,
                          double share) {
    if (version == nullptr) return;
    out.gauge(
        "tael_decision_version_share", "The versions in service, and the share that each answers",
        {{"decision", deployment.name()}, {"version", version->hash()}, {"role", role}}, share);
    for (const decision::DecisionModel& model : version->decision().models) {
      std::optional<int64_t> count;
      for (const decision::ModelFile& file : model.files) {
        if (file.values_out_of_range) count = count.value_or(0) + *file.values_out_of_range;
      }
      if (!count) continue;
      out.counter(
          "tael_values_out_of_range_total", "Input values outside the calibrated range",
          {{"decision", deployment.name()}, {"version", version->hash()}, {"model", model.name}},
          *count);
    }
  };
  expose(deployment.live, "live", 1 - deployment.share);
  expose(deployment.canary, "canary", deployment.share);
  for (const auto& shadow : deployment.shadows) expose(shadow, "shadow", 0);
}

void expose_stores(decision::DecisionEngine& engine, Exposition& out) {
  decision::Stores& stores = engine.stores();
  decision::DecisionLog& log = *stores.log();
  out.counter("tael_log_commits_total", "Syncs of the decision log", {}, log.commits());
  out.gauge("tael_log_failing", "1 while decisions cannot be recorded, as on a full disk", {},
            log.is_failing());

  const auto& lookups = stores.lookups().counts();
  constexpr const char* kLookups = "Look-ups in Redis, by whether the local cache had them";
  out.counter("tael_lookup_cache_total", kLookups, {{"result", "hit"}}, lookups.hits);
  out.counter("tael_lookup_cache_total", kLookups, {{"result", "miss"}}, lookups.misses);
  out.counter("tael_redis_failures_total", "Calls to Redis that failed", {},
              stores.redis_failures());

  const auto& shadows = engine.shadows()->counts();
  constexpr const char* kShadows = "What became of the shadows' decisions";
  out.counter("tael_shadow_decisions_total", kShadows, {{"result", "recorded"}}, shadows.recorded);
  out.counter("tael_shadow_decisions_total", kShadows, {{"result", "failed"}}, shadows.failed);
  out.counter("tael_shadow_decisions_total", kShadows, {{"result", "dropped"}}, shadows.dropped);
}

}  // namespace

void DecisionStats::add_decision(const std::string& name, const Reply& reply, TimePoint received) {
  const std::lock_guard lock(mutex_);
  Counts& counts = decisions_[name];
  if (reply.cause) {
    const auto remedy = reply.remedy.value_or(decision::Remedy::Kind::Refuse);
    ++counts.fallbacks[Pair(cause_name(*reply.cause), remedy_name(remedy))];
  }
  if (!reply.status.ok()) {
    ++counts.refusals[std::string(code_name(reply.status.code))];
  } else if (reply.outcome.empty()) {
    ++counts.repeats;
  } else {
    ++counts.outcomes[{reply.version, reply.outcome}];
    for (const auto& [feature, flaw] : reply.notes) ++counts.notes[Pair(feature, flaw_name(flaw))];
    counts.late += reply.times[Reply::Recorded] > reply.deadline ? 1 : 0;
    counts.whole.add(reply.times[Reply::Recorded] - received);
    for (size_t i = 0; i < Reply::kSteps; ++i)
      counts.steps[i].add(reply.times[i] - (i == 0 ? received : reply.times[i - 1]));
  }
}

void DecisionStats::add_event(const std::string& name, const Reply& reply) {
  const std::lock_guard lock(mutex_);
  ++events_[name];
  for (const std::string& window : reply.too_late_for) ++late_events_[{name, window}];
}

void DecisionStats::expose(decision::DecisionEngine& engine, Exposition& out) const {
  std::unique_lock lock(mutex_);
  std::map<std::string, Counts> decisions = decisions_;
  const std::map<std::string, uint64_t> events = events_;
  const std::map<Pair, uint64_t> late_events = late_events_;
  lock.unlock();

  for (const auto& deployment : engine.deployments()) {
    const std::string& name = deployment->name();
    const Counts& counts = decisions[name];
    expose_versions(*deployment, out);
    for (const auto& [key, count] : counts.outcomes) {
      out.counter("tael_decisions_total", "Decisions made and recorded",
                  {{"decision", name}, {"version", key.first}, {"outcome", key.second}}, count);
    }
    for (const auto& [key, count] : counts.fallbacks) {
      out.counter("tael_decision_fallbacks_total", "Failures, and what was done about them",
                  {{"decision", name}, {"cause", key.first}, {"used", key.second}}, count);
    }
    for (const auto& [key, count] : counts.notes) {
      out.counter("tael_decision_notes_total", "Decisions with a feature that fell short",
                  {{"decision", name}, {"feature", key.first}, {"note", key.second}}, count);
    }
    for (const auto& [status, count] : counts.refusals) {
      out.counter("tael_decision_refusals_total", "Requests that got no decision",
                  {{"decision", name}, {"status", status}}, count);
    }
    out.counter("tael_decision_repeats_total", "Requests whose id had an answer",
                {{"decision", name}}, counts.repeats);
    out.counter("tael_decisions_late_total", "Decisions that were answered after their deadline",
                {{"decision", name}}, counts.late);
    out.histogram("tael_decision_seconds", "From a request's arrival until its record is durable",
                  {{"decision", name}}, counts.whole);
    for (size_t i = 0; i < Reply::kSteps; ++i) {
      out.histogram("tael_decision_stage_seconds", "Each stage of a decision",
                    {{"decision", name}, {"stage", kStepNames[i]}}, counts.steps[i]);
    }
  }
  for (const auto& [name, count] : events)
    out.counter("tael_events_total", "Events accepted, repeats included", {{"event", name}}, count);
  for (const auto& [key, count] : late_events) {
    out.counter("tael_events_too_late_total", "Events that came after a window had passed them by",
                {{"event", key.first}, {"window", key.second}}, count);
  }
  expose_stores(engine, out);
}

}  // namespace tael::service
