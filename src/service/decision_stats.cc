#include "service/decision_stats.h"

#include <algorithm>
#include <cmath>

namespace tael::service {
namespace {

using decision::Reply;

// A score is nearly always a probability, or a scorecard's points.
constexpr double kScoreBounds[] = {0,   0.001, 0.003, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4,
                                   0.5, 0.6,   0.7,   0.8,  0.9,  1,    10,  100, 300, 400,
                                   450, 500,   550,   600,  650,  700,  750, 800, 900, 1000};

void expose_versions(const decision::Deployment& deployment, Exposition& out) {
  const auto expose = [&](const decision::Deployment::VersionPtr& version, const char* role,
                          double share) {
    if (version == nullptr) return;
    out.gauge(
        "tael_decision_version_share", "The versions in service, and the share that each answers",
        {{"decision", deployment.name()}, {"version", version->hash()}, {"role", role}}, share);
    for (const decision::DecisionModel& model : version->decision().models) {
      const Exposition::Labels labels{
          {"decision", deployment.name()}, {"version", version->hash()}, {"model", model.name}};
      std::optional<int64_t> count;
      decision::SharedModel::Counts shared;
      for (const decision::ModelFile& file : model.files) {
        const auto own = file.shared ? file.shared->counts() : decision::SharedModel::Counts();
        shared.rows += own.rows;
        shared.batches += own.batches;
        if (file.values_out_of_range)
          count = count.value_or(0) + *file.values_out_of_range + own.values_out_of_range;
      }
      if (count) {
        out.counter("tael_values_out_of_range_total", "Input values outside the calibrated range",
                    labels, *count);
      }
      if (shared.batches == 0) continue;
      out.counter("tael_decision_model_batches_total", "Batches that decisions have shared", labels,
                  shared.batches);
      out.counter("tael_decision_model_rows_total", "The rows of those batches", labels,
                  shared.rows);
    }
  };
  out.gauge("tael_deployment_revision", "Counts the changes of versions; equal on all replicas",
            {{"decision", deployment.name()}}, deployment.revision);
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

  for (const auto& [source, counts] : stores.sources().counts()) {
    for (const auto& [result, count] : {std::pair("answered", counts.answered),
                                        {"failed", counts.failed},
                                        {"withheld", counts.withheld},
                                        {"cached", counts.cached}}) {
      out.counter("tael_source_calls_total", "What became of the calls that look-ups needed",
                  {{"source", source}, {"result", result}}, count);
    }
    out.counter("tael_source_seconds_total", "The time of those that were answered or failed",
                {{"source", source}}, to_seconds(counts.waited));
    out.gauge("tael_source_cut_off", "1 while the breaker withholds calls", {{"source", source}},
              counts.is_cut_off);
  }

  const auto& shadows = engine.shadows()->counts();
  constexpr const char* kShadows = "What became of the shadows' decisions";
  out.counter("tael_shadow_decisions_total", kShadows, {{"result", "recorded"}}, shadows.recorded);
  out.counter("tael_shadow_decisions_total", kShadows, {{"result", "failed"}}, shadows.failed);
  out.counter("tael_shadow_decisions_total", kShadows, {{"result", "dropped"}}, shadows.dropped);
}

}  // namespace

DecisionStats::Workings::Workings(const decision::Decision& decision) {
  for (const decision::Rule& rule : decision.rules) rules.emplace_back(rule.name, 0);
  for (const decision::DecisionModel& model : decision.models) {
    models.push_back({model.name});
    for (const double bound : kScoreBounds) models.back().ranges.push_back({bound});
  }
}

void DecisionStats::Workings::add(const Reply& reply) {
  for (const int32_t rule : reply.fired) ++rules[rule].second;
  for (size_t i = 0; i < models.size(); ++i) {
    const double score = reply.scores[i];
    if (!std::isfinite(score)) continue;
    Scores& scores = models[i];
    const auto range =
        std::ranges::lower_bound(scores.ranges, score, {}, &Exposition::Range::bound);
    if (range != scores.ranges.end()) ++range->count;
    ++scores.count;
    scores.sum += score;
  }
}

void DecisionStats::Workings::expose(const std::string& decision, const std::string& version,
                                     Exposition& out) const {
  for (const auto& [rule, hits] : rules) {
    out.counter("tael_rule_hits_total", "Decisions in which a rule fired",
                {{"decision", decision}, {"version", version}, {"rule", rule}}, hits);
  }
  for (const Scores& scores : models) {
    if (scores.count == 0) continue;
    out.histogram("tael_decision_score", "The scores that each model of a decision gave",
                  {{"decision", decision}, {"version", version}, {"model", scores.model}},
                  scores.ranges, scores.count, scores.sum);
  }
}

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
    counts.versions.try_emplace(reply.version, *reply.decision).first->second.add(reply);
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
    for (const auto& [version, workings] : counts.versions) {
      if (deployment->find(version) != nullptr) workings.expose(name, version, out);
    }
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
