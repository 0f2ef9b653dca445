#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "decisions/bindings.h"
#include "jobs/backfill.h"
#include "jobs/decision_reports.h"

namespace tael::python {
namespace {

namespace nb = nanobind;

template <class Work>
auto without_lock(const Work& work) {
  const nb::gil_scoped_release unlocked;
  return work();
}

decision::RequestFileOptions take_reading(Keywords& keywords) {
  decision::RequestFileOptions reading;
  TableSettings table;
  std::string id;
  keywords.take(table);
  keywords.take("id", id);
  keywords.take("time", reading.time);
  keywords.take("absent", reading.absent);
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
  keywords.take("labels", labels.path);
  keywords.take("labels_id", labels.table.id);
  keywords.take("label", labels.table.label);
  keywords.take("positive", labels.positive);
  labels.table.flag_prefix = "--labels-";
  return labels;
}

// Numbers are the bytes of an array of float64, and anything else is a list.
nb::object column_values(const FeatureTable::Column& column) {
  if (column.type == decision::Type::Number) {
    std::vector<double> numbers;
    for (const decision::Value& value : column.values)
      numbers.push_back(value.is_present() ? value.number() : NAN);
    return nb::bytes(numbers.data(), numbers.size() * sizeof(double));
  }
  nb::list values;
  for (const decision::Value& value : column.values) {
    std::string text;
    append_value(value, text);
    if (!value.is_present())
      values.append(nb::none());
    else if (column.type == decision::Type::Bool)
      values.append(value.boolean());
    else
      values.append(text);
  }
  return values;
}

nb::tuple run_backfill(const std::string& folder, const std::string& history,
                       const std::vector<std::pair<std::string, std::string>>& events,
                       const nb::dict& settings) {
  Keywords keywords(settings);
  BackfillJob job{folder, history, events, take_reading(keywords)};
  job.stores = take_stores(keywords);
  keywords.take("tenant", job.tenant);
  keywords.take("only", job.only);
  keywords.take("output", job.output);
  keywords.take("subgraphs", job.subgraphs);
  std::string order = "time";
  keywords.take("order", order);
  keywords.take("arrived", job.reading.arrived);
  keywords.finish();
  if (order == "arrival")
    job.order = decision::HistoryOrder::Arrival;
  else if (order != "time")
    fail(ErrorCode::InvalidArgument, "order takes time or arrival, not {}", in_quotes(order));

  const Backfill result = without_lock([&] { return backfill(job); });
  nb::list columns;
  columns.append(nb::make_tuple(result.features.id_name, result.features.ids));
  for (const FeatureTable::Column& column : result.features.columns)
    columns.append(nb::make_tuple(column.name, column_values(column)));
  return nb::make_tuple(columns, result.notes);
}

std::string run_compare(const std::string& old_version, const std::string& new_version,
                        const std::string& input, const nb::dict& settings) {
  Keywords keywords(settings);
  const CompareJob job{old_version,        new_version,          input, take_reading(keywords),
                       take_log(keywords), take_labels(keywords)};
  keywords.finish();
  return without_lock([&] { return compare_versions(job).json(); });
}

std::string run_report(const nb::dict& settings) {
  Keywords keywords(settings);
  ReportJob job{take_log(keywords), take_labels(keywords), "", take_reading(keywords)};
  keywords.take("baseline", job.baseline);
  keywords.take("bins", job.drift.bins);
  keywords.take("psi_floor", job.drift.psi_floor);
  keywords.finish();
  if (job.drift.bins < 2 || job.drift.bins > 100 ||
      !(job.drift.psi_floor >= 0 && job.drift.psi_floor <= 0.01))
    fail(ErrorCode::InvalidArgument, "bins is from 2 to 100, and psi_floor from 0 to 0.01");
  return without_lock([&] { return report_on_log(job).json(); });
}

}  // namespace

void bind_decision_jobs(nanobind::module_& module) {
  module.def("backfill", run_backfill).def("compare", run_compare).def("report", run_report);
}

}  // namespace tael::python
