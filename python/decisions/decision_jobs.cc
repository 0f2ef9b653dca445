#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "api/backends.h"
#include "base/thread_pool.h"
#include "decisions/bindings.h"
#include "jobs/backfill.h"
#include "jobs/decision_reports.h"
#include "jobs/open_decision.h"
#include "jobs/partition_key.h"

namespace tael::python {
namespace {

namespace nb = nanobind;

template <class Work>
auto without_lock(const Work& work) {
  const nb::gil_scoped_release unlocked;
  return work();
}

decision::RequestFileOptions take_reading(Keywords& keywords, const std::string& prefix = "") {
  decision::RequestFileOptions reading;
  TableSettings table;
  std::string id;
  keywords.take(table, prefix);
  keywords.take("id", id);
  keywords.take("time", reading.time);
  keywords.take((prefix + "absent").c_str(), reading.absent);
  reading.table = table.resolve(id, "");
  return reading;
}

LogSource take_log(Keywords& keywords) {
  LogSource log;
  keywords.take("state", log.state);
  keywords.take("key_file", log.key_file);
  decision::LogFilter& filter = log.filter;
  keywords.take("customer", filter.customer);
  keywords.take("decision", filter.decision);
  keywords.take("version", filter.version);
  keywords.take("tenant", filter.tenant);
  for (const auto& [name, end] :
       {std::pair("since", &filter.since), std::pair("until", &filter.until)}) {
    std::string text;
    keywords.take(name, text);
    if (!text.empty()) *end = decision::parse_moment(name, text);
  }
  bool shadows = false;
  keywords.take("shadows", shadows);
  if (shadows) filter.kinds = {decision::EntryKind::Shadow};
  return log;
}

LabelSource take_labels(Keywords& keywords) {
  LabelSource labels;
  TableSettings table;
  keywords.take("labels", labels.path);
  keywords.take("labels_id", labels.table.id);
  keywords.take("label", labels.table.label);
  keywords.take("positive", labels.positive);
  keywords.take(table, "labels_");
  labels.table = table.resolve(labels.table.id, labels.table.label);
  return labels;
}

decision::GroupOptions take_groups(Keywords& keywords) {
  decision::GroupOptions groups;
  TableSettings table;
  keywords.take("by", groups.by);
  keywords.take("groups", groups.file);
  keywords.take("groups_id", groups.table.id);
  keywords.take("reference", groups.references);
  keywords.take("min_group", groups.least_size);
  keywords.take(table, "groups_");
  if (groups.least_size < 1) fail(ErrorCode::InvalidArgument, "min_group is 1 or more");
  groups.table = table.resolve(groups.table.id, "");
  return groups;
}

nb::tuple run_decide(OpenDecision& open, const std::string& input, const std::string& output,
                     const nb::dict& settings) {
  Keywords keywords(settings);
  DecideJob job{.input = input,
                .reading = take_reading(keywords),
                .threads = available_cores(),
                .output = output};
  keywords.take("threads", job.threads);
  keywords.take("keep_going", job.keep_going);
  keywords.finish();
  if (job.threads < 1 || job.threads > 1024)
    fail(ErrorCode::InvalidArgument, "threads is from 1 to 1024");
  const DecideTotals totals = without_lock([&] { return open.decide_table(job); });
  return nb::make_tuple(totals.failed_rows, totals.notes);
}

nb::tuple partition_key_of(const std::string& folder) {
  const PartitionKey key = without_lock([&] { return find_partition_key(folder); });
  return nb::make_tuple(key.columns, key.time);
}

// Each file that a decision is made of: its name in the folder, and its path.
std::vector<std::pair<std::string, std::string>> files_of(const std::string& folder) {
  const auto loaded =
      without_lock([&] { return decision::load_decision(folder, {make_backend({})}); });
  std::vector<std::pair<std::string, std::string>> files;
  for (const auto& [name, file] : loaded->files.all())
    files.emplace_back(name, loaded->files.path(name));
  return files;
}

// Writes the features to `results` too, and gives the notes.
std::vector<std::string> run_backfill(
    const std::string& folder, const std::string& history,
    const std::vector<std::pair<std::string, std::string>>& events, const std::string& results,
    const nb::dict& settings) {
  Keywords keywords(settings);
  BackfillJob job{folder, history, events, take_reading(keywords)};
  job.stores = take_stores(keywords);
  keywords.take("tenant", job.tenant);
  keywords.take("only", job.only);
  std::string output;
  keywords.take("output", output);
  job.outputs.tables = {results};
  if (!output.empty()) job.outputs.tables.push_back(output);
  for (const char* name : {"tensors", "subgraphs"}) keywords.take(name, job.outputs.tensors);
  keywords.take("threads", job.threads);
  keywords.take("memory", job.memory_megabytes);
  keywords.take("outcome", job.reading.outcome);
  std::string order = "time";
  keywords.take("order", order);
  keywords.take("arrived", job.reading.arrived);
  keywords.finish();
  if (job.threads < 1 || job.threads > 1024)
    fail(ErrorCode::InvalidArgument, "threads is from 1 to 1024");
  if (job.memory_megabytes < 0 || job.memory_megabytes > BackfillJob::kMostMegabytes)
    fail(ErrorCode::InvalidArgument, "memory is from 0 to {} MB", BackfillJob::kMostMegabytes);
  if (order == "arrival")
    job.order = decision::HistoryOrder::Arrival;
  else if (order != "time")
    fail(ErrorCode::InvalidArgument, "order takes time or arrival, not {}", in_quotes(order));

  const nb::gil_scoped_release unlocked;
  return backfill(job);
}

// These two give the JSON and the page.
std::pair<std::string, std::string> run_compare(const std::string& old_version,
                                                const std::string& new_version,
                                                const std::string& input,
                                                const nb::dict& settings) {
  Keywords keywords(settings);
  CompareJob job{old_version,        new_version,          input, take_reading(keywords),
                 take_log(keywords), take_labels(keywords)};
  std::string swaps;  // Lent results.
  keywords.take("swaps", swaps);
  job.lists_swaps = !swaps.empty();
  keywords.finish();
  const nb::gil_scoped_release unlocked;
  const decision::Comparison comparison = compare_versions(job);
  if (job.lists_swaps) comparison.write_swaps(swaps);
  return {comparison.json(), comparison.html()};
}

std::pair<std::string, std::string> run_report(const nb::dict& settings) {
  Keywords keywords(settings);
  ReportJob job{take_log(keywords), take_labels(keywords), "", take_reading(keywords, "baseline_")};
  job.groups = take_groups(keywords);
  keywords.take("baseline", job.baseline);
  keywords.take("approve", job.approvals);
  keywords.take("maturity", job.maturity);
  keywords.take("as_of", job.as_of);
  keywords.take("assume_good", job.assumes_good);
  keywords.take("capacity", job.capacities);
  keywords.take("amount", job.amount);
  keywords.take("bins", job.drift.bins);
  keywords.take("psi_floor", job.drift.psi_floor);
  keywords.finish();
  if (job.drift.bins < 2 || job.drift.bins > 100 ||
      !(job.drift.psi_floor >= 0 && job.drift.psi_floor <= 0.01))
    fail(ErrorCode::InvalidArgument, "bins is from 2 to 100, and psi_floor from 0 to 0.01");
  const nb::gil_scoped_release unlocked;
  const decision::Report report = report_on_log(job);
  return {report.json(), report.html()};
}

}  // namespace

void bind_decision_jobs(nanobind::module_& module) {
  module.def("decide_table", run_decide)
      .def("partition_key", partition_key_of)
      .def("files_of", files_of);
  module.def("backfill", run_backfill).def("compare", run_compare).def("report", run_report);
}

}  // namespace tael::python
