#include "import/catboost/inputs.h"

#include <algorithm>

#include "import/ensemble/scoring_graph.h"
#include "import/ensemble/trees.h"

namespace tael::catboost {
namespace {

std::string name_of(const Element& entry) {
  const std::optional<Element> id = entry.find("feature_id");
  if (id && !id->string().empty()) return id->text();
  const std::optional<Element> name = entry.find("feature_name");
  return name ? name->text() : "";
}

// A column for each entry, with its place among the model's columns.
std::vector<Column> read_columns(const Element& features_info, std::span<const Element> entries) {
  const int32_t count = checked_feature_count(std::ssize(entries));
  std::vector<std::pair<int32_t, int32_t>> places;
  places.reserve(count);
  for (int32_t i = 0; i < count; ++i)
    places.emplace_back(entries[i]["flat_feature_index"].number<int32_t>(), i);
  std::ranges::sort(places);

  std::vector<std::string> names;
  names.reserve(count);
  for (const auto& [flat_index, entry] : places) names.push_back(name_of(entries[entry]));
  if (std::ranges::count(names, "") > 0) names.clear();
  const std::vector<Column> in_order = feature_columns(count, names, "");

  std::vector<Column> columns(count);
  for (int32_t position = 0; position < count; ++position) {
    const auto [flat_index, entry] = places[position];
    features_info.check(flat_index == position || !in_order[position].name.empty(),
                        "feature {} is not listed, and the others have no names to go by; save the "
                        "model without drop_unused_features",
                        position);
    columns[entry] = {.name = in_order[position].name, .position = position};
  }
  return columns;
}

}  // namespace

int32_t Features::Kind::column_of(const Element& index) const {
  const auto wanted = index.number<int32_t>();
  const auto index_of = [](const Element& entry) {
    return entry["feature_index"].number<int32_t>();
  };
  const auto found = std::ranges::lower_bound(entries, wanted, {}, index_of);
  index.check(found != entries.end() && index_of(*found) == wanted, "there is no feature {}",
              wanted);
  return static_cast<int32_t>(found - entries.begin());
}

Features add_inputs(Graph& graph, const Element& features_info) {
  for (const std::string_view kind : {"text_features", "embedding_features"}) {
    if (!features_info.items_of(kind).empty())
      features_info[kind].reject("such features are not supported", ErrorCode::Unsupported);
  }
  Features features{{features_info.items_of("float_features")},
                    {features_info.items_of("categorical_features")}};
  const int64_t numbers = std::ssize(features.numbers.entries);
  const int64_t categories = std::ssize(features.categories.entries);
  std::vector<Element> all = features.numbers.entries;
  all.insert(all.end(), features.categories.entries.begin(), features.categories.entries.end());
  const std::vector<Column> columns = read_columns(features_info, all);

  if (numbers > 0) {
    features.numbers.input =
        add_features_input(graph, DType::F32, {columns.begin(), columns.begin() + numbers});
  }
  if (categories > 0) {
    features.categories.input =
        add_categories_input(graph, {columns.begin() + numbers, columns.end()});
  }
  return features;
}

bool missing_is_largest(const Element& number_entry) {
  const std::optional<Element> treatment = number_entry.find("nan_value_treatment");
  return treatment && treatment->string() == "AsTrue" &&
         number_entry["has_nans"].number<int32_t>() != 0;
}

}  // namespace tael::catboost
