#include "serving/simulation.h"

#include <algorithm>

namespace tael::serving {
namespace {

void answer(Ticket* ticket, TimePoint now) {
  auto& job = *static_cast<Simulation::Job*>(ticket);
  ++job.answers;
  job.answered = now;
}

}  // namespace

Simulation::Simulation(const BatchPolicy& policy, Tenancy tenancy, Cost cost,
                       std::vector<int> worker_tiers, int devices)
    : tenancy_(std::move(tenancy)),
      scheduler_(policy, tenancy_, worker_tiers, devices),
      cost_(std::move(cost)),
      workers_(worker_tiers.size()) {
  for (int device = 0; device < devices; ++device) {  // As a model does when it loads.
    for (const int64_t work : {1, 2}) scheduler_.observe(device, work, cost_(device, work));
  }
}

Simulation::Job& Simulation::add(Duration at, Terms terms, int64_t rows, int64_t length) {
  Job& job = jobs.emplace_back();
  job.sent = kStart + at;
  job.terms = terms;
  job.rows = rows;
  job.length = job.extent = length;
  job.extents = {&job.extent, 1};
  return job;
}

void Simulation::step(int index, TimePoint now) {
  Worker& worker = workers_[index];
  Batch& batch = worker.batch;
  if (!batch.tickets.empty())
    scheduler_.observe(batch.device, batch.work, cost_(batch.device, batch.work));
  for (Ticket* ticket : batch.tickets) answer(ticket, now);
  scheduler_.next(index, now, batch);
  for (Ticket* ticket : batch.dropped) answer(ticket, now);
  worker.next = batch.tickets.empty() ? batch.wake_at : now + cost_(batch.device, batch.work);
  if (!batch.tickets.empty()) runs.push_back({now, index, batch});
}

void Simulation::run() {
  auto job = jobs.begin();
  while (true) {
    const auto worker = std::ranges::min_element(workers_, {}, &Worker::next);
    const TimePoint arrival = job == jobs.end() ? kNever : job->sent;
    const TimePoint now = std::min(arrival, worker->next);
    if (now == kNever) return;
    if (arrival > now) step(worker - workers_.begin(), now);
    for (; job != jobs.end() && job->sent == now; ++job) {
      if (scheduler_.admit(*job, now, false) == Scheduler::Admission::Refused) answer(&*job, now);
      most_queued = std::max(most_queued, scheduler_.queued());
    }
    for (int index = 0; index < workers_.size(); ++index) {
      if (workers_[index].batch.tickets.empty()) step(index, now);
    }
  }
}

Duration Simulation::latency_quantile(double quantile, int tenant) const {
  std::vector<Duration> latencies;
  for (const Job& job : jobs) {
    if (job.status.ok() && job.terms.tenant == tenant) latencies.push_back(job.latency());
  }
  std::ranges::sort(latencies);
  return latencies.at(static_cast<size_t>(quantile * (latencies.size() - 1)));
}

Duration Simulation::mean_latency() const {
  Duration total{};
  for (const Job& job : jobs) total += job.latency();
  return total / std::ssize(jobs);
}

int64_t Simulation::successes(int tenant, TimePoint by) const {
  return std::ranges::count_if(jobs, [&](const Job& job) {
    return job.status.ok() && job.terms.tenant == tenant && job.answered <= by;
  });
}

}  // namespace tael::serving
