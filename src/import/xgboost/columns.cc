#include "import/xgboost/columns.h"

#include <algorithm>

#include "import/ensemble/scoring_graph.h"
#include "import/xgboost/booster.h"

namespace tael::xgboost {
namespace {

std::vector<std::string> string_categories(const Element& encoding) {
  const auto offsets = encoding["offsets"].numbers<int32_t>();
  std::string bytes;
  for (const int32_t byte : encoding["values"].numbers<int32_t>()) bytes += static_cast<char>(byte);
  if (offsets.empty()) return {};
  encoding["offsets"].check(
      offsets.front() == 0 && std::ranges::is_sorted(offsets) && offsets.back() <= bytes.size(),
      "expected numbers that rise from 0 to the {} bytes of the names", bytes.size());
  std::vector<std::string> names;
  for (size_t i = 1; i < offsets.size(); ++i)
    names.push_back(bytes.substr(offsets[i - 1], offsets[i] - offsets[i - 1]));
  return names;
}

}  // namespace

std::vector<Column> read_columns(const Element& learner, int32_t feature_count) {
  const std::optional<Element> names = learner.find("feature_names");
  std::vector<Column> columns =
      feature_columns(feature_count, names ? names->texts() : std::vector<std::string>(), "f");

  const std::optional<Element> categories = booster_model(learner).find("cats");
  if (!categories) return columns;
  const std::vector<Element> encodings = categories->items_of("enc");
  categories->check(encodings.empty() || encodings.size() == columns.size(),
                    "there are {} lists of categories for {} features", encodings.size(),
                    columns.size());
  for (size_t i = 0; i < encodings.size(); ++i) {
    Column& column = columns[i];
    column.numeric_categories = encodings[i].find("type").has_value();
    column.categories = column.numeric_categories ? encodings[i]["values"].texts()
                                                  : string_categories(encodings[i]);
  }
  return columns;
}

}  // namespace tael::xgboost
