#include "decision/report/report.h"

namespace tael::decision {
namespace {

// The version of the report's JSON.
constexpr int kReportFormat = 1;

void write_tally(std::string_view key, const Tally& tally, int64_t total, JsonWriter& json) {
  json.key(key).begin_object();
  for (const auto& [name, cases] : tally.rows()) {
    cases.write(total, json.key(name).begin_object());
    json.end_object();
  }
  json.end_object();
}

void write_month(const Report& report, size_t index, JsonWriter& json) {
  const Vintage& month = report.months[index];
  json.begin_object().member("month", month.month).member("records", month.cases.count);
  json.member("approval_rate", share_of(month.settlement.approved, month.cases.count));
  month.settlement.write(json);
  json.key("psi").begin_object();
  for (const Shift& shift : report.shifts) write_number(shift.name, shift.psi_in(index), json);
  json.end_object().member("matured", month.is_matured);
  if (report.has_labels && month.is_matured) {
    json.member("labelled", month.cases.labelled).member("bad", month.cases.bad);
    write_number("bad_rate", month.cases.bad_rate(), json);
    json.member("loss", month.loss).key("power").begin_array();
    for (size_t i = 0; i < report.models.size(); ++i) {
      if (month.models[i].cases.labelled == 0) continue;
      json.begin_object().member("model", report.models[i].name);
      month.models[i].write(json.member("file", report.models[i].file));
      json.end_object();
    }
    json.end_array();
  }
  json.end_object();
}

}  // namespace

void Settlement::write(JsonWriter& json) const {
  json.member("referrals", referrals)
      .member("settled", settled)
      .member("overrides", overrides.count);
  write_number("override_rate", overrides.estimate().value, json);
  write_number("low_side_override_rate", low_side.estimate().value, json);
  write_number("high_side_override_rate", high_side.estimate().value, json);
}

std::string Report::json() const {
  std::string text;
  JsonWriter json(text);
  json.begin_object().member("format", kReportFormat).member("decision", decision);
  json.member("records", cases.count).member("erased", erased);
  json.member("from", format_timestamp(first_time)).member("to", format_timestamp(last_time));
  json.key("findings").begin_array();
  for (const page::Cell& finding : findings()) json.value(finding.text);
  json.end_array().member("approval_rate", share_of(settlement.approved, cases.count));
  write_tally("versions", versions, cases.count, json);
  write_tally("outcomes", outcomes, cases.count, json);
  write_tally("fallbacks", fallbacks, cases.count, json);
  write_tally("rules", rules, cases.count, json);
  write_tally("reasons", reasons, cases.count, json);
  json.key("days").begin_object();
  for (const auto& [day, tally] : days) {
    json.key(day).begin_object();
    for (const auto& [outcome, some] : tally.rows()) json.member(outcome, some.count);
    json.end_object();
  }
  json.end_object();

  settlement.write(json.key("reviews").begin_object());
  json.key("table").begin_array();
  for (const auto& [move, some] : reviews) {
    some.write(cases.count,
               json.begin_object().member("was", move.first).member("outcome", move.second));
    json.end_object();
  }
  json.end_array().end_object();

  json.key("stability").begin_object().member("baseline", baseline);
  json.member("baseline_records", baseline_count).member("recent_records", recent_count);
  json.member("bins", drift_options.bins).member("floor", drift_options.psi_floor);
  json.key("values").begin_array();
  for (const Shift& shift : shifts) shift.write(json);
  json.end_array().end_object();

  json.key("maturity").begin_object().member("days", share_of(*maturity.age, Contract::kDay));
  json.member("as_of", format_timestamp(*maturity.as_of));
  json.member("assumes_good", maturity.assumes_good).end_object();
  json.key("months").begin_array();
  for (size_t i = 0; i < months.size(); ++i) write_month(*this, i, json);
  json.end_array().key("groups").begin_array();
  for (const Split& split : splits) split.write(models, json);
  json.end_array();

  if (has_labels) {
    json.member("labelled", cases.labelled).key("power").begin_array();
    for (const ModelPower& model : models) model.write(json);
    json.end_array();
  }
  json.key("notes").array(notes).end_object();
  return text + '\n';
}

}  // namespace tael::decision
