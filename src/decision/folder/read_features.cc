#include <algorithm>
#include <set>

#include "decision/folder/reading.h"

namespace tael::decision {
namespace {

void add_outcomes_of_rule(const Setting& rule, std::set<std::string>& outcomes) {
  if (!rule.is_map()) return;
  if (const Setting* outcome = rule.find("then")) outcomes.insert(outcome->text());
  if (const Setting* collected = rule.find("collect")) {
    for (const Setting& each : collected->items()) add_outcomes_of_rule(each, outcomes);
  }
}

// Those that are declared, or else those that the rules and the remedies give. A window over any
// other would count nothing, and the rules are read only after the features.
std::vector<std::string> possible_outcomes(const Reading& reading) {
  if (reading.root.find("outcomes") != nullptr) return declared_outcomes(reading);
  std::set<std::string> outcomes;
  if (const Setting* rules = reading.root.find("rules")) {
    for (const Setting& rule : rules->items()) add_outcomes_of_rule(rule, outcomes);
  }
  const Setting& otherwise = reading.root.require("otherwise");
  outcomes.insert((otherwise.is_map() ? otherwise.require("then") : otherwise).text());
  for (const Setting& setting : reading.root.entries_of("service")) {
    if (!setting.key().starts_with("on_")) continue;
    for (const Setting& remedy : setting.one_or_more()) {
      if (remedy.is_text() && remedy.text() != "refuse" && remedy.text() != "rules_alone")
        outcomes.insert(remedy.text());
    }
  }
  return {outcomes.begin(), outcomes.end()};
}

// In the order of Aggregate.
constexpr std::string_view kAggregateKeys[] = {
    "count",           "sum",    "mean",  "min",  "max",         "distinct",
    "time_since_last", "stddev", "first", "last", "seen_before", "sequence"};

bool counts_events(Aggregate aggregate) {
  return aggregate == Aggregate::Count || aggregate == Aggregate::TimeSinceLast;
}

const InputField* field_at(const EventType& event_type, int32_t slot) {
  const auto found = std::ranges::find_if(event_type.fields, [&](const InputField& field) {
    return !field.is_array() && field.slot == slot;
  });
  return found == event_type.fields.end() ? nullptr : &*found;
}

class FeatureReader {
 public:
  explicit FeatureReader(Reading& reading)
      : reading_(reading),
        root_(reading.root),
        scope_(reading.decision.scope),
        set_(reading.decision.features) {}

  void read() {
    read_requests();
    for (const Setting& event : root_.entries_of("events")) read_event(event);
    for (const Setting& feature : root_.entries_of("features")) read_feature(feature);
    if (set_.event_types[0].name.empty()) set_.event_types[0].name = reading_.decision.name;
    settle_customer();
  }

 private:
  void read_requests() {
    EventType& event_type = set_.event_types.emplace_back();
    const Setting& inputs = root_.require("inputs");
    const auto declare_input = [&](const Setting& at, const InputField& field) {
      if (field.is_array()) return reading_.add_tensor(at, field.name, field.shape);
      const int32_t slot =
          reading_.add_variable(at, field.name, field.type, Stage::Inputs, field.choices);
      if (is_nested(field.type)) scope_.set_structure(slot, field.structure());
      return slot;
    };
    read_input_fields(inputs, declare_input, event_type);
    if (event_type.fields.empty()) inputs.reject("a decision needs an input");
    if (const Setting* name = root_.find("event")) event_type.name = name->text();
    settle_time(event_type, root_.find("time"));
  }

  void read_event(const Setting& event) {
    if (event.key() == set_.event_types[0].name) event.reject("that is the requests' own 'event'");
    EventType& event_type = set_.event_types.emplace_back(EventType{.name = event.key()});
    Scope& scope = event_scopes_.emplace_back(reading_.lists_and_tables);
    const auto declare_field = [&](const Setting& at, const InputField& field) {
      if (field.is_array()) at.reject("an event cannot hold an array");
      const int32_t slot = at_place(
          at.where(), [&] { return scope.add_variable(field.name, field.type, field.choices); });
      if (is_nested(field.type)) scope.set_structure(slot, field.structure());
      return slot;
    };
    read_input_fields(event, declare_field, event_type);
    if (event_type.fields.empty()) event.reject("an event needs a field");
    event_type.value_count = scope.variables().size();
    settle_time(event_type, nullptr);
  }

  // Only its name says that a request's timestamp is its time: the only one may be a date of birth.
  void settle_time(EventType& event_type, const Setting* named) {
    event_type.feeds_windows.assign(event_type.fields.size(), false);
    const Setting* for_requests = root_.find("time");
    const InputField* field = for_requests ? event_type.find(for_requests->text()) : nullptr;
    if (named != nullptr && named->text() == "arrival" && field == nullptr) return;
    if (named != nullptr && (field == nullptr || field->type != Type::Timestamp))
      named->reject("'time' must name an input that is a timestamp, or be 'arrival'");
    if (field == nullptr) field = event_type.find("time");
    const auto is_stamp = [](const InputField& each) { return each.type == Type::Timestamp; };
    if (field == nullptr && &event_type != &set_.event_types[0] &&
        std::ranges::count_if(event_type.fields, is_stamp) == 1)
      field = &*std::ranges::find_if(event_type.fields, is_stamp);
    if (field == nullptr || field->type != Type::Timestamp) return;
    event_type.time_slot = field->slot;
    event_type.feeds_windows[field - event_type.fields.data()] = true;
  }

  // Arrival is the time of an event that has none, but that must not happen by oversight.
  void require_time(const EventType& event_type, const Setting& window) const {
    const bool is_own = &event_type == &set_.event_types[0];
    if (event_type.time_slot || (is_own && root_.find("time") != nullptr)) return;
    if (const InputField* field = event_type.find("time")) {
      window.reject("'time' is a {}, so a window cannot go by it: declare it a timestamp, or {}",
                    type_name(field->type), is_own ? "write 'time: arrival'" : "rename it");
    }
    const auto stamp = std::ranges::find(event_type.fields, Type::Timestamp, &InputField::type);
    if (stamp == event_type.fields.end()) return;
    if (!is_own)
      window.reject("'{}' has several timestamps: call the event's own 'time'", event_type.name);
    window.reject(
        "a window needs to know when each event took place: write 'time: {}' at the top of the "
        "file, or 'time: arrival'",
        stamp->name);
  }

  void settle_customer() {
    const EventType& requests = set_.requests();
    const InputField* field = nullptr;
    if (const Setting* named = root_.find("customer")) {
      field = requests.find(named->text());
      if (field == nullptr || field->is_array() || is_nested(field->type))
        named->reject("'customer' must name an input");
    } else if (first_key_) {
      field = requests.find(*first_key_);
    }
    if (field == nullptr) return;
    for (EventType& event_type : set_.event_types) {
      if (const InputField* same = event_type.find(field->name))
        event_type.customer_slot = same->slot;
    }
  }

  int32_t declare(const Setting& feature, Type type, Stage stage, bool is_derived) {
    const int32_t slot = reading_.add_variable(feature, feature.key(), type, stage);
    // A list is only a step towards other features, and would swell the record.
    if (!is_nested(type)) set_.listed.push_back({feature.key(), slot, type, is_derived});
    if (stage == Stage::Windows && !is_derived && !feature.find("from")) {
      set_.listed.back().complete_slot =
          reading_.add_variable(feature, feature.key() + ".complete", Type::Bool, stage);
    }
    return slot;
  }

  void read_feature(const Setting& feature) {
    if (!feature.is_map()) {
      const Expression expression = feature.any_expression(scope_);
      const Stage stage = reading_.stage_of(expression);
      const int32_t slot = declare(feature, expression.type(), stage, true);
      scope_.define(slot, expression.root());
      set_.derived.push_back({feature.key(), slot, expression, stage});
      return;
    }
    if (feature.find("redis") || feature.find("table") || feature.find("from"))
      return add_lookup(feature);
    if (feature.find("subgraph")) return read_graph_feature(feature);
    for (const std::string_view& key : kAggregateKeys) {
      if (const Setting* subject = feature.find(key))
        return read_window(feature, *subject, static_cast<Aggregate>(&key - kAggregateKeys));
    }
    feature.reject(
        "a feature is an expression, or has one of count, sum, mean, min, max, distinct, "
        "time_since_last, stddev, first, last, seen_before, sequence, redis, table, from and "
        "subgraph");
  }

  Expression read_up_to(Stage latest, const Setting& setting, std::optional<Type> wanted = {}) {
    return reading_.up_to(latest, setting.expression(scope_, wanted), setting);
  }

  // A source is called once the windows are known, since its condition may read them.
  void add_lookup(const Setting& feature) {
    Lookup& lookup = set_.lookups.emplace_back(read_lookup(feature, reading_));
    lookup.slot =
        declare(feature, lookup.type, lookup.call ? Stage::Windows : Stage::Lookups, false);
  }

  // With no `events` to confuse it with, the first name used is what the requests are called.
  int32_t find_event_type(const Setting& name) {
    std::string& own_name = set_.event_types[0].name;
    if (own_name.empty() && set_.event_types.size() == 1) own_name = name.text();
    const auto found = std::ranges::find(set_.event_types, name.text(), &EventType::name);
    if (found != set_.event_types.end())
      return static_cast<int32_t>(found - set_.event_types.begin());
    std::vector<std::string> names;
    for (const EventType& event_type : set_.event_types) names.push_back(event_type.name);
    name.reject(
        "there is no event '{0}'{1} Declare it under 'events' or, if it is what the requests are "
        "called, write 'event: {0}'",
        name.text(), suggest(name.text(), names).empty() ? "." : suggest(name.text(), names));
  }

  // An expression over an event. It adds to `definition` all that its meaning depends on.
  Expression read_of_event(int32_t event_type, const Setting& setting, std::string& definition,
                           std::optional<Type> wanted = {}) {
    Expression expression = event_type == 0
                                ? read_up_to(Stage::Inputs, setting, wanted)
                                : setting.expression(event_scopes_[event_type - 1], wanted);
    definition += fmt::format(
        "\n{}: {}", setting.key() == "by" || setting.key() == "where" ? setting.key() : "value",
        event_type == 0 ? spell_out(expression, set_) : expression.definition());
    require_fields(expression, set_.event_types[event_type]);
    return expression;
  }

  // Likewise for what a series keeps or leaves out, which may also read a request's outcome. That
  // is no variable yet, so it borrows the next slot, which the window itself will have.
  Expression read_of_series(Series& series, const Setting& setting,
                            std::optional<Type> wanted = {}) {
    if (series.event_type != 0 || scope_.find_variable("outcome") ||
        setting.text().find("outcome") == std::string::npos)
      return read_of_event(series.event_type, setting, series.definition, wanted);
    const Scope without = scope_;
    const int32_t slot = reading_.add_variable(setting, "outcome", Type::String, Stage::Inputs,
                                               possible_outcomes(reading_));
    Expression expression = read_of_event(0, setting, series.definition, wanted);
    scope_ = without;
    reading_.stages.pop_back();
    if (std::ranges::binary_search(expression.slots(), slot)) series.outcome_slot = slot;
    return expression;
  }

  void require_fields(const Expression& expression, EventType& event_type) const {
    for (const int32_t slot : expression.slots()) {
      const auto derived = std::ranges::find(set_.derived, slot, &Derived::slot);
      if (const InputField* field = field_at(event_type, slot))
        event_type.feeds_windows[field - event_type.fields.data()] = true;
      else if (derived != set_.derived.end() && &event_type == &set_.event_types[0])
        require_fields(derived->expression, event_type);
      else
        require_members(slot, event_type);
    }
  }

  void require_members(int32_t object, EventType& event_type) const {
    const size_t type = &event_type - set_.event_types.data();
    const Scope& scope = type == 0 ? scope_ : event_scopes_[type - 1];
    if (object >= std::ssize(scope.variables())) return;  // The slot that `outcome` borrowed.
    for (size_t i = 0; i < event_type.fields.size(); ++i) {
      if (event_type.fields[i].name.starts_with(scope.variables()[object].name + "."))
        event_type.feeds_windows[i] = true;
    }
  }

  Series start_series(const Setting* source, int64_t span, const Setting& feature) {
    Series series{.event_type = source != nullptr ? find_event_type(*source) : 0, .span = span};
    require_time(set_.event_types[series.event_type], feature);
    series.definition =
        fmt::format("of: {}\nspan: {}", series.event_type == 0 ? "" : source->text(), series.span);
    return series;
  }

  int32_t keep_series(Series series) {
    const auto same = std::ranges::find_if(set_.series, [&](const Series& other) {
      return other.definition == series.definition && other.kind.code() == series.kind.code();
    });
    const auto index = static_cast<int32_t>(same - set_.series.begin());
    if (same == set_.series.end()) set_.series.push_back(std::move(series));
    return index;
  }

  int32_t read_edge(const Setting& edge, int64_t span) {
    Series series = start_series(edge.find("of"), span, edge);
    series.definition += "\nedge";
    for (const Setting& end : edge.require("between").items()) {
      series.key.push_back(read_of_event(series.event_type, end, series.definition));
      if (!first_key_) first_key_ = end.text();
    }
    std::vector<Expression>& values = series.edge_values.emplace();
    if (const Setting* listed = edge.find("values")) {
      for (const Setting& value : listed->one_or_more())
        values.push_back(read_of_event(series.event_type, value, series.definition, Type::Number));
    }
    if (const Setting* where = edge.find("where"))
      series.where = read_of_event(series.event_type, *where, series.definition, Type::Bool);
    return keep_series(std::move(series));
  }

  void read_graph_feature(const Setting& feature) {
    Subgraph& subgraph = set_.subgraphs.emplace_back(
        read_subgraph(feature, reading_,
                      [&](const Setting& edge, int64_t span) { return read_edge(edge, span); }));
    subgraph.slot = declare(feature, Type::String, Stage::Windows, false);
    set_.listed.back().is_tensors = true;
  }

  static void expect_window_keys(const Setting& feature, const Setting& subject,
                                 Aggregate aggregate) {
    std::vector<std::string_view> known = {subject.key(), "by",         "window",       "where",
                                           "length",      "aligned_to", "include_start"};
    if (!counts_events(aggregate)) known.emplace_back("of");
    if (aggregate != Aggregate::TimeSinceLast && aggregate != Aggregate::SeenBefore)
      known.emplace_back("include_current");
    if (aggregate <= Aggregate::Mean) known.emplace_back("half_life");
    if (aggregate == Aggregate::Sequence) known.emplace_back("events");
    feature.expect_keys(known);
  }

  void read_window(const Setting& feature, const Setting& subject, Aggregate aggregate) {
    expect_window_keys(feature, subject, aggregate);
    Window window{.name = feature.key(), .aggregate = aggregate};
    window.span = feature.require("window").duration();
    Series series = start_series(counts_events(aggregate) ? &subject : feature.find("of"),
                                 window.span, feature);
    for (const Setting& part : feature.require("by").one_or_more()) {
      series.key.push_back(read_of_event(series.event_type, part, series.definition));
      window.key.push_back(read_up_to(Stage::Inputs, part, series.key.back().type()));
      if (!first_key_) first_key_ = part.text();
    }
    if (aggregate == Aggregate::Sequence)
      read_sequence(feature, subject, window, series);
    else if (!counts_events(aggregate))
      read_subject(subject, window, series);
    if (const Setting* where = feature.find("where"))
      series.where = read_of_series(series, *where, Type::Bool);

    window.includes_current = aggregate != Aggregate::TimeSinceLast &&
                              aggregate != Aggregate::Last && !series.outcome_slot;
    read_extent(feature, window);
    if (window.includes_current && series.outcome_slot)
      feature.reject("a window over outcomes cannot include the request, which has none yet");
    if (window.half_life > 0) series.kind = {SummaryKind::Decayed, window.half_life};

    window.definition = define_window(window, series, subject.key());
    window.series = keep_series(std::move(series));
    window.slot = declare(feature, window.type, Stage::Windows, false);
    set_.listed.back().is_tensors = window.sequence.has_value();
    set_.windows.push_back(std::move(window));
  }

  void read_subject(const Setting& subject, Window& window, Series& series) {
    const Aggregate aggregate = window.aggregate;
    const bool is_an_end = aggregate == Aggregate::First || aggregate == Aggregate::Last;
    const bool compares = aggregate == Aggregate::Distinct || aggregate == Aggregate::SeenBefore;
    series.value = read_of_series(
        series, subject, is_an_end || compares ? std::nullopt : std::optional(Type::Number));
    if (is_an_end) {
      series.kind = {SummaryKind::Ends};
      window.type = series.value->type();
      if (window.type > Type::Duration) subject.reject("'{}' takes a single value", subject.key());
    }
    if (compares) series.kind = {SummaryKind::Values};
    if (aggregate != Aggregate::SeenBefore) return;
    window.sought = read_up_to(Stage::Inputs, subject, series.value->type());
    window.type = Type::Bool;
  }

  void read_sequence(const Setting& feature, const Setting& subject, Window& window,
                     Series& series) {
    constexpr size_t kMostColumns = Series::kLongestText / sizeof(float);
    constexpr int kMostEvents = 1024;
    series.definition += "\nsequence";
    series.kind = {SummaryKind::Ends};
    for (const Setting& column : subject.one_or_more()) {
      const Type type = series.columns.emplace_back(read_of_series(series, column)).type();
      if (type != Type::Number && type != Type::Bool)
        column.reject("a sequence holds numbers and bools, not a {}", type_name(type));
    }
    if (series.columns.empty() || series.columns.size() > kMostColumns)
      subject.reject("'sequence' lists from 1 to {} values of each event", kMostColumns);
    const int64_t events = read_count(feature.require("events"), 1, kMostEvents);
    const auto columns = std::ssize(series.columns);
    const auto add = [&](const char* part, const Shape& shape) {
      return reading_.add_tensor(feature, feature.key() + part, shape);
    };
    window.sequence = {events, columns, add(".values", {events, columns}), add(".ages", {events}),
                       add(".mask", {events})};
    window.type = Type::String;
  }

  std::string define_window(const Window& window, const Series& series,
                            std::string_view aggregate) const {
    std::string text = fmt::format("{}\n{} {} {} {} {}", series.definition, aggregate,
                                   window.half_life, window.includes_start, window.includes_current,
                                   window.sequence ? window.sequence->events : 0);
    for (const Expression& part : window.key) text += '\n' + spell_out(part, set_);
    for (const auto& part : {window.length, window.aligned_to, window.sought})
      text += '\n' + (part ? spell_out(*part, set_) : "");
    return text;
  }

  void read_extent(const Setting& feature, Window& window) {
    if (const Setting* length = feature.find("length"))
      window.length = read_up_to(Stage::Lookups, *length, Type::Duration);
    if (const Setting* anchor = feature.find("aligned_to"))
      window.aligned_to = read_up_to(Stage::Lookups, *anchor, Type::Timestamp);
    if (const Setting* life = feature.find("half_life")) window.half_life = life->duration();
    if (const Setting* start = feature.find("include_start"))
      window.includes_start = start->boolean();
    if (const Setting* current = feature.find("include_current"))
      window.includes_current = current->boolean();
  }

  Reading& reading_;
  const Setting& root_;
  Scope& scope_;
  FeatureSet& set_;
  std::vector<Scope> event_scopes_;
  std::optional<std::string> first_key_;
};

}  // namespace

std::string spell_out(const Expression& expression, const FeatureSet& set) {
  std::map<std::string, std::string> parts;  // By name, as the order of the features may change.
  for (const Derived& derived : set.derived) {
    if (std::ranges::binary_search(expression.slots(), derived.slot))
      parts[derived.name] = spell_out(derived.expression, set);
  }
  std::string text = expression.definition();
  for (const auto& [name, part] : parts) text += fmt::format(" [{} = {}]", name, part);
  // Features that each read two earlier ones would double it at every step.
  constexpr size_t kLongestDefinition = 1 << 20;
  check_model(text.size() <= kLongestDefinition,
              "a window reads {}, which takes over {} with its features written out",
              in_quotes(expression.source()), format_bytes(kLongestDefinition));
  return text;
}

void read_features(Reading& reading) { FeatureReader(reading).read(); }

}  // namespace tael::decision
