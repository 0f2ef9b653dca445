#include "jobs/decision_reports.h"

#include <filesystem>

#include "api/backends.h"
#include "base/settings.h"
#include "decision/engine/archive.h"

namespace tael {
namespace {

// Null if the source names no file.
std::shared_ptr<const decision::Labels> read_label_source(const LabelSource& source) {
  if (source.path.empty()) return nullptr;
  return at_place(table_name(source.path), [&] {
    return std::make_shared<const decision::Labels>(source.path, source.table, source.positive);
  });
}

std::shared_ptr<const decision::Decision> load_version(
    const std::string& given, decision::LogReader& reader,
    const std::shared_ptr<const Backend>& backend) {
  const bool is_hash = !given.empty() && given.find_first_not_of("0123456789abcdef") == given.npos;
  if (!is_hash || reader.source_count() == 0 || std::filesystem::exists(given))
    return decision::load_decision(given, {backend});
  // A kept copy does not know its name, which its records do.
  std::string name;
  reader.scan(
      {.kinds = {decision::EntryKind::Decision, decision::EntryKind::Shadow}, .version = given},
      {.opens_records = false}, [&](const decision::LogRecord& record) {
        name = record.entry.decision;
        return false;
      });
  return decision::load_version_copy(reader.version_copy(given), {backend, name});
}

void refuse_pipe(const std::string& path, std::string_view what) {
  if (path == "-" || std::filesystem::is_other(path))
    fail(ErrorCode::InvalidArgument, "{} is read more than once, so it must be a file", what);
}

decision::MaturityOptions read_maturity(const ReportJob& job) {
  decision::MaturityOptions maturity{.assumes_good = job.assumes_good};
  if (!job.as_of.empty())
    maturity.as_of = decision::parse_moment(setting_name("--as-of"), job.as_of);
  if (job.maturity.empty()) return maturity;
  maturity.age = job.maturity == "0" ? 0 : decision::parse_duration(job.maturity);
  // "12m" is minutes, and whoever writes it means months.
  if (maturity.age == 0 || maturity.age >= decision::Contract::kDay) return maturity;
  fail(ErrorCode::InvalidArgument, "{} takes days, such as 365d for twelve months, not {}",
       setting_name("--maturity"), in_quotes(job.maturity));
}

}  // namespace

decision::Comparison compare_versions(const CompareJob& job) {
  const std::string& input = job.input;
  if (input.empty() && job.log.state.empty()) {
    fail(ErrorCode::InvalidArgument, "name the requests: {}, or a log with {}",
         is_command_line() ? "an INPUT file" : "a table", setting_name("--state"));
  }
  refuse_pipe(input, "the file of requests");
  if (!input.empty() && job.log.filter != decision::LogFilter())
    fail(ErrorCode::InvalidArgument, "the options that choose records are for the log, not for {}",
         is_command_line() ? "INPUT" : "a table");

  const std::shared_ptr<const decision::Labels> labels = read_label_source(job.labels);
  decision::LogReader reader(job.log.state, job.log.key_file);
  const std::shared_ptr<const Backend> backend = make_backend({});
  decision::Comparison comparison(load_version(job.old_version, reader, backend),
                                  load_version(job.new_version, reader, backend),
                                  {labels, job.lists_swaps});
  if (input.empty())
    comparison.add_log(reader, job.log.filter, backend);
  else
    comparison.add_file(input, job.reading);
  return comparison;
}

decision::Report report_on_log(const ReportJob& job) {
  refuse_pipe(job.groups.file, setting_name("--groups"));
  std::vector<decision::Capacity> capacities;
  for (const std::string& each : job.capacities)
    capacities.push_back(decision::Capacity::parse(each));
  const decision::MaturityOptions maturity = read_maturity(job);
  const std::shared_ptr<const decision::Labels> labels = read_label_source(job.labels);
  decision::LogReader reader(job.log.state, job.log.key_file);
  return make_report(
      reader, {job.log.filter, job.baseline, job.baseline_reading, job.drift, labels.get(),
               maturity, job.approvals, job.groups, capacities, job.amount, make_backend({})});
}

}  // namespace tael
