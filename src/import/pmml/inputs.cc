#include "import/pmml/inputs.h"

#include <algorithm>

#include "import/document/scalars.h"
#include "import/ensemble/scoring_graph.h"
#include "import/pmml/treatments.h"

namespace tael::pmml {
namespace {

bool refuses_invalid(Xml mining_field) {
  return mining_field.get("invalidValueTreatment", "returnInvalid") == "returnInvalid";
}

Type type_of_input(Xml data_field) {
  return find_type(data_field)
      .value_or(data_field.get("optype", "") == "continuous" ? Type::Double : Type::Text);
}

}  // namespace

Inputs::Inputs(Xml dictionary, Xml model, Scope& scope) : texts_(scope.texts) {
  std::map<std::string_view, Xml> active;
  for (const Xml field : model.required_child("MiningSchema").children("MiningField")) {
    if (is_active(field)) active[field.get("name")] = field;
  }
  for (const Xml data : dictionary.children("DataField")) {
    const std::string_view name = data.get("name");
    data.check(!name.empty() && scope.reading.data_fields.emplace(name, data).second,
               "each field needs a name of its own");
    if (!active.contains(name)) continue;
    const auto position = static_cast<int32_t>(number_fields_.size() + text_fields_.size());
    (type_of_input(data) == Type::Text ? text_fields_ : number_fields_)
        .push_back({data, active[name], position});
  }
  model.check(!number_fields_.empty() || !text_fields_.empty(), "it has no active field");

  const Scalars numbers = scope.graph.block({}, static_cast<int32_t>(number_fields_.size()),
                                            [this](Graph&, ValueId) { return numbers_input_; });
  for (size_t i = 0; i < numbers.size(); ++i) {
    const Xml data = number_fields_[i].data;
    const Type type = type_of_input(data);
    // An integer is not cut, since the model's own library would not cut it either.
    scope.define(data.get("name"), type == Type::Integer
                                       ? Term{numbers[i], type}
                                       : texts_.convert({numbers[i]}, type, data));
  }
  const std::vector<Term> texts =
      texts_.add_inputs(static_cast<int32_t>(text_fields_.size()), texts_input_);
  for (size_t i = 0; i < texts.size(); ++i)
    scope.define(text_fields_[i].data.get("name"), texts[i]);
}

// Its categories are those that the dictionary lists or, failing that, those that the model names.
// The empty one stands for a missing value.
Column Inputs::text_column(const Field& field, int32_t column) const {
  Column result{.name = std::string(field.data.get("name")), .position = field.position};
  std::vector<std::string_view> names = values_of(field.data, "valid");
  const bool is_listed = !names.empty();
  if (!is_listed) {
    // What the model names after an edit says nothing of how a table spells it.
    if (std::ranges::count(texts_.sources(), column, &Texts::Source::column) > 1) return result;
    for (const double number : texts_.sources()[column].named)
      names.push_back(texts_.text_of(number));
    if (names.empty()) return result;
  }
  std::ranges::copy(values_of(field.data, "missing"), std::back_inserter(names));
  names.emplace_back();
  std::set<std::string_view> seen;
  for (const std::string_view name : names) {
    if (seen.insert(name).second) result.categories.emplace_back(name);
  }
  if (!is_listed || !refuses_invalid(field.mining)) result.unknown = UnknownCategory::Missing;
  return result;
}

void Inputs::add_to(Graph& graph) {
  std::vector<Column> columns;
  for (const Field& field : number_fields_) {
    columns.push_back({.name = std::string(field.data.get("name")), .position = field.position});
    if (type_of_input(field.data) == Type::Boolean) {
      columns.back().categories = {"false", "true"};
    } else if (!refuses_invalid(field.mining) && !field.data.child("Interval") &&
               !values_of(field.data, "valid").empty()) {
      std::vector<std::string> codes;
      for (const std::string_view property : {"valid", "missing"}) {
        for (const std::string_view text : values_of(field.data, property)) {
          if (parse_scalar<double>(text)) codes.emplace_back(text);
        }
      }
      list_known_codes(graph.facts, columns.size() - 1, join(codes, " "));
    }
  }
  if (!columns.empty()) numbers_input_ = add_features_input(graph, DType::F64, std::move(columns));

  columns = {};
  for (const Field& field : text_fields_)
    columns.push_back(text_column(field, static_cast<int32_t>(columns.size())));
  if (!columns.empty()) texts_input_ = add_categories_input(graph, std::move(columns));
}

}  // namespace tael::pmml
