#include "decision/report/groups.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <set>

#include "base/status.h"
#include "decision/report/labels.h"
#include "stats/stability.h"
#include "table/table.h"

namespace tael::decision {
namespace {

constexpr size_t kMostGroups = 100;
// A number with no more values than this is a code, and each value is a group.
constexpr size_t kMostCodes = 12;
constexpr int32_t kQuantiles = 5;
constexpr std::string_view kMissingGroup = "(missing)";

// Takes the cuts off a name such as "age:25,62".
std::vector<double> take_cuts(std::string& name) {
  const size_t colon = name.rfind(':');
  if (colon == std::string::npos) return {};
  std::set<double> cuts;
  for (const auto part : std::string_view(name).substr(colon + 1) | std::views::split(',')) {
    const auto cut = parse_number(trim({part.begin(), part.end()}), DecimalMark::PointOnly);
    if (!cut || !std::isfinite(*cut)) return {};
    cuts.insert(*cut);
  }
  name.resize(colon);
  return {cuts.begin(), cuts.end()};
}

const InputField* find_field(const EventType& requests, std::string_view name) {
  if (const InputField* exact = requests.find(name)) return exact;
  const auto found =
      std::ranges::find(requests.fields, name_key(name),
                        [](const InputField& field) { return name_key(field.name); });
  return found == requests.fields.end() ? nullptr : &*found;
}

void write_estimate(std::string_view key, const Estimate& estimate, JsonWriter& json) {
  write_number(key, estimate.value, json);
  json.key(fmt::format("{}_interval", key)).begin_array();
  for (const double end : {estimate.low, estimate.high}) write_value(Value::of_number(end), json);
  json.end_array();
}

}  // namespace

std::string_view Split::verdict(const Group& group) const {
  if (reference && &group == &groups[*reference]) return "reference";
  if (group.is_too_small) return "too small";
  const Estimate& ratio = group.impact_ratio;
  if (std::isnan(ratio.value)) return {};
  // The slack keeps a ratio of exactly four fifths from falling short by its rounding.
  if (ratio.value >= kLeastRatio - 1e-12) return "passes";
  return ratio.high < kLeastRatio ? "adverse" : "watch";
}

bool Split::can_judge(const Performance& performance) {
  const Cases& cases = performance.cases;
  return std::min(cases.bad, cases.labelled - cases.bad) >= kLeastOfClass;
}

Estimate Split::price_difference(const Group& group, const std::string& output) const {
  if (!reference || &group == &groups[*reference]) return {};
  return group.prices.at(output).difference_from(groups[*reference].prices.at(output));
}

void Split::write(std::span<const ModelPower> models, JsonWriter& json) const {
  json.begin_object().member("by", by);
  if (reference) json.member("reference", groups[*reference].name);
  json.key("groups").begin_array();
  for (const Group& group : groups) {
    json.begin_object().member("group", group.name).member("count", group.cases.count);
    json.member("too_small", group.is_too_small).member("approved", group.approved);
    write_estimate("approval_rate", group.approvals().estimate(), json);
    write_estimate("impact_ratio", group.impact_ratio, json);
    if (!verdict(group).empty()) json.member("verdict", verdict(group));
    write_number("bad_rate", group.cases.bad_rate(), json.member("labelled", group.cases.labelled));
    json.key("prices").begin_object();
    for (const auto& [output, mean] : group.prices) {
      write_number("mean", mean.value(),
                   json.key(output).begin_object().member("count", mean.count()));
      write_estimate("difference", price_difference(group, output), json);
      json.end_object();
    }
    json.end_object().key("power").begin_array();
    for (size_t i = 0; i < models.size(); ++i) {
      json.begin_object().member("model", models[i].name).member("file", models[i].file);
      group.models[i].write(json.member("too_small", !can_judge(group.models[i])));
      json.end_object();
    }
    json.end_array().end_object();
  }
  json.end_array().end_object();
}

double Splitter::Column::place_of(std::string_view text, std::string key) {
  const auto [known, is_new] = places.try_emplace(std::move(key), texts.size());
  if (is_new) texts.emplace_back(text);
  return known->second;
}

Splitter::Splitter(const Decision& decision, GroupOptions options) : options_(std::move(options)) {
  for (const std::string& given : options_.by) columns_.push_back(find_column(decision, given));
  for (const std::string& reference : options_.references) {
    const auto is_its = [&](const Column& column) {
      return reference.starts_with(column.name + '=');
    };
    if (columns_.size() != 1 && std::ranges::none_of(columns_, is_its)) {
      fail(ErrorCode::InvalidArgument, "{} takes NAME=GROUP, for a NAME of {}, not {}",
           setting_name("--reference"), setting_name("--by"), in_quotes(reference));
    }
  }
  if (options_.file.empty()) return;
  if (std::ranges::count(columns_, "", &Column::section) == 0) {
    fail(ErrorCode::InvalidArgument, "name a column of {}, with {}", table_name(options_.file),
         setting_name("--by"));
  }
  const InputField* key = find_field(decision.features.requests(), options_.table.id);
  if (key != nullptr && key->slot == decision.features.requests().customer_slot)
    key_input_ = key->name;
  for (Column& column : columns_) {
    if (column.section.empty()) at_place(table_name(options_.file), [&] { read_table(column); });
  }
}

bool Splitter::table_has(const std::string& name) const {
  const RowSchema schema = RowSchema::of_texts({&name, 1});
  return attempt([&] { open_table(options_.file, schema, options_.table); }).ok();
}

Splitter::Column Splitter::find_column(const Decision& decision, const std::string& given) const {
  Column column{given};
  column.cuts = take_cuts(column.name);
  const EventType& requests = decision.features.requests();
  const InputField* field = find_field(requests, column.name);
  const auto feature =
      std::ranges::find(decision.features.listed, column.name, &FeatureSet::Feature::name);
  const bool is_feature = feature != decision.features.listed.end() && !feature->is_tensors;
  if (!options_.file.empty() && ((field == nullptr && !is_feature) || table_has(column.name)))
    return column;
  if (field == nullptr && !is_feature) {
    fail(ErrorCode::InvalidArgument,
         "{} is no input or feature of {}; {} names a table that has it", in_quotes(column.name),
         in_quotes(decision.name), setting_name("--groups"));
  }
  const Type type = field != nullptr ? field->type : feature->type;
  const bool is_plain = type == Type::Number || type == Type::String || type == Type::Bool;
  if (!is_plain ||
      (field != nullptr && (field->is_array() || field->slot == requests.customer_slot))) {
    fail(ErrorCode::InvalidArgument,
         "{} cannot part the cases: groups go by a number, a text or a bool, but not the customer",
         in_quotes(column.name));
  }
  if (field != nullptr) column.name = field->name;
  column.section = field != nullptr ? "inputs" : "features";
  column.is_number = type == Type::Number;
  return column;
}

// A column is read as text first. If all of that spells numbers it is read again, so that its
// decimal mark is found as in any other table.
void Splitter::read_table(Column& column) const {
  const auto keep = [&](std::string_view key, double value) {
    if (std::isnan(value)) return;
    if (key.empty()) fail(ErrorCode::InvalidArgument, "this row has no id");
    if (column.by_key.emplace(plain_id(key), value).first->second != value)
      fail(ErrorCode::InvalidArgument, "the id {} is in another group above", in_quotes(key));
  };
  const auto read_text = [&](const KeyedRow& row, std::string_view /*place*/) {
    const std::string text = tidy(row.texts[0]);
    keep(row.id, text.empty() ? NAN : column.place_of(text, spelling_key(text)));
  };
  read_keyed_table(options_.file, options_.table, {&column.name, 1}, {}, read_text);
  const auto has_digit = [](const std::string& text) {
    return text.find_first_of("0123456789") != text.npos;
  };
  column.is_number = std::ranges::any_of(column.texts, has_digit) &&
                     std::ranges::all_of(column.texts, [](const std::string& text) {
                       return is_number(text) || means_missing(text);
                     });
  if (!column.is_number) return;
  column.by_key.clear();
  read_keyed_table(options_.file, options_.table, {}, {&column.name, 1},
                   [&](const KeyedRow& row, std::string_view) { keep(row.id, row.numbers[0]); });
}

void Splitter::add(const JsonValue& record, const FollowUpTable::Prices* after_review) {
  if (columns_.empty()) return;
  const JsonValue& inputs = record.require("inputs", "the record");
  const JsonValue* key = key_input_.empty() ? record.find("id") : find_input(inputs, key_input_);
  for (Column& column : columns_) {
    double& value = column.values.emplace_back(NAN);
    if (column.section.empty()) {
      const auto found =
          key != nullptr ? column.by_key.find(plain_id(key->text())) : column.by_key.end();
      if (found != column.by_key.end()) value = found->second;
    } else if (const JsonValue* json =
                   find_input(record.require(column.section, "the record"), column.name)) {
      if (column.is_number)
        value = json->to_number<double>().value_or(NAN);
      else if (!json->text().empty())
        value = column.place_of(json->text(), std::string(json->text()));
    }
  }
  for (const auto& [output, price] :
       after_review != nullptr ? *after_review : FollowUpTable::prices_in(record)) {
    std::vector<double>& prices = prices_[output];
    prices.resize(cases_, NAN);
    prices.push_back(price);
  }
  ++cases_;
}

std::vector<int32_t> Splitter::divide(const Column& column,
                                      std::vector<Split::Group>& groups) const {
  if (!column.is_number && !column.cuts.empty()) {
    const auto word = std::ranges::find_if(column.texts, [](const std::string& text) {
      return !is_number(text) && !means_missing(text);
    });
    fail(ErrorCode::InvalidArgument, "{} is not a number{}, so it takes no cuts",
         in_quotes(column.name),
         word != column.texts.end() ? fmt::format(" (it has {})", in_quotes(*word)) : "");
  }
  std::set<double> distinct;
  for (const double value : column.values) {
    if (!std::isnan(value) && distinct.size() <= kMostGroups) distinct.insert(value);
  }
  const bool is_binned = column.is_number && (!column.cuts.empty() || distinct.size() > kMostCodes);
  if (std::max(is_binned ? 0 : distinct.size(), column.cuts.size()) > kMostGroups) {
    fail(ErrorCode::InvalidArgument, "{} parts the cases into more than {} groups",
         in_quotes(column.name), kMostGroups);
  }
  const Bins bins = !is_binned            ? Bins()
                    : column.cuts.empty() ? Bins::of_quantiles(column.values, kQuantiles)
                                          : Bins(column.cuts);
  std::map<double, int32_t> group_of_value;
  if (is_binned) {
    for (size_t bin = 0; bin + 1 < bins.size(); ++bin) groups.push_back({bins.label(bin)});
  } else {
    const auto text_at = [&](double place) { return column.texts[static_cast<size_t>(place)]; };
    std::vector<double> ordered(distinct.begin(), distinct.end());
    if (!column.is_number) std::ranges::sort(ordered, {}, text_at);
    for (const double value : ordered) {
      group_of_value[value] = static_cast<int32_t>(groups.size());
      groups.push_back({column.is_number ? fmt::format("{}", value) : text_at(value)});
    }
  }
  const auto missing = static_cast<int32_t>(groups.size());
  groups.push_back({std::string(kMissingGroup)});
  std::vector<int32_t> group_of_case;
  for (const double value : column.values) {
    group_of_case.push_back(std::isnan(value) ? missing
                            : is_binned       ? static_cast<int32_t>(bins.find(value))
                                              : group_of_value.at(value));
  }
  return group_of_case;
}

// Unless one is named, it is the best treated of the groups that are large enough to judge.
void Splitter::choose_reference(Split& split) const {
  for (std::string_view named : options_.references) {
    if (named.starts_with(split.by + '='))
      named.remove_prefix(split.by.size() + 1);
    else if (columns_.size() > 1)
      continue;
    const auto found = std::ranges::find(split.groups, named, &Split::Group::name);
    if (found != split.groups.end()) {
      split.reference = found - split.groups.begin();
      return;
    }
    std::vector<std::string> names;
    for (const Split::Group& group : split.groups) names.push_back(group.name);
    fail(ErrorCode::InvalidArgument, "{} has no group {}: it has {}", in_quotes(split.by),
         in_quotes(named), list_in_quotes(names));
  }
  const auto rate = [&](size_t group) { return split.groups[group].approvals().estimate().value; };
  for (size_t i = 0; i < split.groups.size(); ++i) {
    if (split.groups[i].is_too_small || split.groups[i].name == kMissingGroup) continue;
    if (!split.reference || rate(i) > rate(*split.reference)) split.reference = i;
  }
}

std::vector<Split> Splitter::finish(std::span<const CaseRow> rows,
                                    std::span<const ModelPower> models,
                                    std::vector<std::string>& notes) const {
  std::vector<Split> splits;
  for (const Column& column : columns_) {
    Split& split = splits.emplace_back(Split{column.name});
    std::vector<Split::Group>& groups = split.groups;
    const std::vector<int32_t> group_of = divide(column, groups);
    for (size_t row = 0; row < rows.size(); ++row) {
      groups[group_of[row]].cases.add(rows[row].is_bad);
      groups[group_of[row]].approved += rows[row].is_approved ? 1 : 0;
    }
    if (const int64_t missing = groups.back().cases.count; missing > 0 && column.section.empty()) {
      if (missing == std::ssize(rows)) {
        fail(ErrorCode::InvalidArgument,
             "no row of {} with a {} matches a record; {} names its column of ids",
             table_name(options_.file), in_quotes(column.name), options_.table.flag("id"));
      }
      notes.push_back(fmt::format("{} gives no {} for {} of the {}.", table_name(options_.file),
                                  in_quotes(column.name), missing,
                                  counted(std::ssize(rows), "record")));
    }
    for (const auto& [output, prices] : prices_) {
      std::vector<Mean> means(groups.size());
      for (size_t row = 0; row < prices.size(); ++row) {
        if (rows[row].is_approved && std::isfinite(prices[row]))
          means[group_of[row]].add(prices[row]);
      }
      for (size_t i = 0; i < groups.size(); ++i) groups[i].prices[output] = means[i];
    }
    for (const ModelPower& model : models) {
      const auto parts =
          model.by_part(rows, groups.size(), [&](size_t row) { return group_of[row]; });
      for (size_t i = 0; i < groups.size(); ++i) groups[i].models.push_back(parts[i]);
    }
    std::erase_if(groups, [](const Split::Group& group) { return group.cases.count == 0; });
    for (Split::Group& group : groups) group.is_too_small = group.cases.count < options_.least_size;
    choose_reference(split);
    if (!split.reference) continue;
    Split::Group& reference = groups[*split.reference];
    for (Split::Group& group : groups)
      group.impact_ratio = ratio_of(group.approvals(), reference.approvals());
    if (reference.approved > 0) reference.impact_ratio = {1, 1, 1};
  }
  return splits;
}

}  // namespace tael::decision
