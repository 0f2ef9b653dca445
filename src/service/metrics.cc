#include "service/metrics.h"

#include "service/decision_service.h"
#include "service/kafka_intake.h"
#include "telemetry/host_usage.h"

namespace tael::service {
namespace {

using Labels = Exposition::Labels;

constexpr int64_t kLargestBatchBound = 4096;

Labels with(Labels labels, std::string_view name, std::string value) {
  labels.emplace_back(name, std::move(value));
  return labels;
}

void add_triton_series(const ModelCounts& counts, const Labels& labels, Exposition& out) {
  out.counter("nv_inference_request_success", "Requests answered", labels, counts.succeeded.count);
  constexpr const char* kReasons[] = {"REJECTED", "CANCELED", "BACKEND", "OTHER"};
  for (size_t i = 0; i < counts.failed.size(); ++i) {
    out.counter("nv_inference_request_failure", "Requests that failed",
                with(labels, "reason", kReasons[i]), counts.failed[i]);
  }
  out.counter("nv_inference_count", "Rows answered", labels, counts.rows);
  out.counter("nv_inference_exec_count", "Batches run", labels, counts.executions());
  const std::pair<std::string, Duration> stages[] = {
      {"request", counts.succeeded.total},
      {"queue", counts.queue.total},
      {"compute_input", counts.compute_times.input},
      {"compute_infer", counts.compute_times.infer},
      {"compute_output", counts.compute_times.output}};
  for (const auto& [stage, total] : stages) {
    out.counter("nv_inference_" + stage + "_duration_us", "Microseconds, summed over requests",
                labels, std::chrono::duration_cast<std::chrono::microseconds>(total).count());
  }
}

void add_histograms(const ModelCounts& counts, const Labels& labels, Exposition& out) {
  const std::pair<const char*, const TimeHistogram&> stages[] = {{"parse", counts.parse},
                                                                 {"queue", counts.queue},
                                                                 {"compute", counts.compute},
                                                                 {"reply", counts.reply}};
  for (const auto& [stage, times] : stages) {
    out.histogram("tael_stage_seconds", "The time that answered requests spent in each stage",
                  with(labels, "stage", stage), times);
  }
  std::vector<Exposition::Range> sizes;
  auto batches = counts.batches.begin();
  for (int64_t bound = 1; bound <= kLargestBatchBound; bound *= 2) {
    sizes.push_back({static_cast<double>(bound)});
    for (; batches != counts.batches.end() && batches->first <= bound; ++batches)
      sizes.back().count += batches->second.count;
  }
  double rows = 0;
  for (const auto& [size, of_size] : counts.batches) rows += size * of_size.count;
  out.histogram("tael_batch_rows", "Rows in each batch", labels, sizes, counts.executions(), rows);
}

void add_model(const serving::Model& model, Exposition& out) {
  const Labels labels{{"model", model.name()}, {"version", model.version_text()}};
  const ModelCounts counts = model.stats()->snapshot();
  add_triton_series(counts, labels, out);
  add_histograms(counts, labels, out);
  out.counter("tael_gpu_batches_total", "Batches run on a GPU", labels, counts.gpu_batches);
  out.counter("tael_values_out_of_range_total", "Input values outside the calibrated range", labels,
              counts.values_out_of_range);
  out.gauge("nv_inference_pending_request_count", "Requests in the queue", labels, model.queued());
  out.gauge("nv_model_load_duration_secs", "Seconds to load and warm up", labels,
            to_seconds(model.load_time()));
}

void add_tenants(Service& service, Exposition& out) {
  const serving::Tenancy& tenancy = service.access.tenancy;
  const auto accounts = service.accounts.snapshot(Clock::now());
  for (int i = 0; i < accounts.size(); ++i) {
    const serving::TenantAccounts::Account& account = accounts[i];
    const Labels labels{{"tenant", tenancy.tenants[i].name}, {"tier", tenancy.tier_of(i).name}};
    const std::pair<const char*, uint64_t> outcomes[] = {
        {"within_goal", account.within_goal},
        {"late", account.answered.count - account.within_goal},
        {"refused", account.refused},
        {"over_quota", account.over_quota}};
    for (const auto& [outcome, count] : outcomes) {
      out.counter("tael_tenant_requests_total",
                  "Requests, by how they fared against the tier's goal",
                  with(labels, "outcome", outcome), count);
    }
    const double owed = account.answered.count + account.refused;
    out.gauge("tael_tenant_slo_attainment", "The share answered within the goal, since the start",
              labels, owed == 0 ? 1 : account.within_goal / owed);
    out.histogram("tael_tenant_request_seconds", "From a request's arrival to its reply", labels,
                  account.answered);
    if (const Duration goal = tenancy.tier_of(i).goal; goal > Duration::zero())
      out.gauge("tael_tenant_goal_seconds", "The tier's goal for p99", labels, to_seconds(goal));
    if (account.quota > 0)
      out.gauge("tael_tenant_quota", "Requests a second allowed now", labels, account.quota);
  }
}

void add_host(Exposition& out) {
  const CpuUsage cpu = read_cpu_usage();
  out.gauge("nv_cpu_utilization", "From 0 to 1, since the last scrape", {}, cpu.utilization);
  out.gauge("nv_cpu_memory_total_bytes", "The machine's memory", {}, cpu.memory_total);
  out.gauge("nv_cpu_memory_used_bytes", "The machine's memory in use", {}, cpu.memory_used);
  out.gauge("process_resident_memory_bytes", "The server's memory in use", {}, cpu.resident);
  for (const GpuUsage& gpu : read_gpu_usage()) {
    const Labels labels{{"gpu_uuid", gpu.uuid}};
    const auto gauge = [&](const char* name, const char* help, std::optional<double> value) {
      if (value) out.gauge(name, help, labels, *value);
    };
    gauge("nv_gpu_utilization", "From 0 to 1", gpu.utilization);
    gauge("nv_gpu_memory_total_bytes", "The GPU's memory", gpu.memory_total);
    gauge("nv_gpu_memory_used_bytes", "The GPU's memory in use", gpu.memory_used);
    gauge("nv_gpu_power_usage", "Watts drawn", gpu.watts);
    gauge("nv_gpu_power_limit", "Watts allowed", gpu.watts_limit);
    if (gpu.joules)
      out.counter("nv_energy_consumption", "Joules since the driver loaded", labels, *gpu.joules);
  }
}

}  // namespace

void expose_metrics(Service& service, Exposition& out) {
  for (const auto& model : service.repository.catalog().models()) add_model(*model, out);
  if (service.decisions != nullptr) service.decisions->expose(out);
  if (service.kafka != nullptr) service.kafka->expose(out);
  add_tenants(service, out);
  add_host(out);
  out.gauge("tael_queue_depth", "Requests that wait for an answer, over about the last second", {},
            service.queue_depth.mean(Clock::now()));
  out.gauge("tael_live", "0 once the server needs a restart, as after the loss of a GPU", {},
            service.is_live() ? 1 : 0);
  out.gauge("tael_connections", "Open connections", {}, service.count_connections());
  out.counter("tael_traces_dropped_total", "Traces that did not reach the collector", {},
              service.tracer.dropped_traces());
  out.counter("tael_trace_spans_dropped_total", "Spans that the collector did not get or take", {},
              service.tracer.dropped_spans());
}

}  // namespace tael::service
