#include "import/xgboost/columns.h"

#include <algorithm>
#include <bit>

#include "import/ensemble/scoring_graph.h"
#include "import/xgboost/booster.h"

namespace tael::xgboost {
namespace {

// The length of the character that starts with this byte.
size_t character_length(char byte) {
  return std::max(std::countl_one(static_cast<unsigned char>(byte)), 1);
}

// Where each whole character starts, and where the last one ends.
std::vector<size_t> character_bounds(std::string_view bytes) {
  std::vector<size_t> bounds{0};
  while (bounds.back() < bytes.size() &&
         bounds.back() + character_length(bytes[bounds.back()]) <= bytes.size()) {
    bounds.push_back(bounds.back() + character_length(bytes[bounds.back()]));
  }
  return bounds;
}

// From pandas, XGBoost 3.1 to 3.3 count the offsets in characters, and then keep only that many
// bytes. Offsets within a character give this away. The names that were cut off get stand-ins, and
// are counted in `lost`.
std::vector<std::string> string_categories(const Element& encoding, int64_t& lost) {
  const auto offsets = encoding["offsets"].numbers<int32_t>();
  std::string bytes;
  for (const int32_t byte : encoding["values"].numbers<int32_t>()) bytes += static_cast<char>(byte);
  if (offsets.empty()) return {};
  encoding["offsets"].check(
      offsets.front() == 0 && std::ranges::is_sorted(offsets) && offsets.back() <= bytes.size(),
      "expected numbers that rise from 0 to the {} bytes of the names", bytes.size());

  const std::vector<size_t> bounds = character_bounds(bytes);
  const bool in_characters = std::ranges::any_of(
      offsets, [&](size_t offset) { return !std::ranges::binary_search(bounds, offset); });
  const auto byte_at = [&](size_t offset) { return in_characters ? bounds[offset] : offset; };
  std::vector<std::string> names;
  for (size_t i = 1; i < offsets.size(); ++i) {
    if (in_characters && offsets[i] >= bounds.size()) {
      names.push_back(fmt::format("(lost name {})", ++lost));
    } else {
      const size_t start = byte_at(offsets[i - 1]);
      names.push_back(bytes.substr(start, byte_at(offsets[i]) - start));
    }
  }
  return names;
}

bool has_name_beyond_ascii(const Column& column) {
  return std::ranges::any_of(column.categories, [](const std::string& name) {
    return character_bounds(name).size() != name.size() + 1;
  });
}

}  // namespace

std::vector<Column> read_columns(const Element& learner, const Version& version,
                                 int32_t feature_count, std::vector<Fact>& facts) {
  const std::optional<Element> names = learner.find("feature_names");
  std::vector<Column> columns =
      feature_columns(feature_count, names ? names->texts() : std::vector<std::string>(), "f");

  const Element model = booster_model(learner);
  const Element categories = model.find("cats").value_or(model);
  const std::vector<Element> encodings = categories.items_of("enc");
  categories.check(encodings.empty() || encodings.size() == columns.size(),
                   "there are {} lists of categories for {} features", encodings.size(),
                   columns.size());
  int64_t lost = 0;
  for (size_t i = 0; i < encodings.size(); ++i) {
    Column& column = columns[i];
    column.numeric_categories = encodings[i].find("type").has_value();
    column.categories = column.numeric_categories ? encodings[i]["values"].texts()
                                                  : string_categories(encodings[i], lost);
  }
  // A tree lists only the codes that it sends right, so any code may be one that training saw. But
  // pandas gives -1 to a category that it does not know, and that is no code.
  const std::vector<Element> types = learner.items_of("feature_types");
  for (size_t i = 0; i < std::min(types.size(), columns.size()); ++i) {
    if (types[i].string() == "c" && columns[i].categories.empty())
      list_known_codes(facts, i, kAnyCode);
  }
  if (lost > 0) {
    facts.push_back(
        {"categories",
         fmt::format("XGBoost 3.1 to 3.3 cut short a list of names that is not all ASCII, and this "
                     "file lacks {} of them. "
                     "Rows that hold one are refused; train with XGBoost 3.4 to keep them all",
                     lost),
         true});
  } else if (version < Version{3, 4, 0} && std::ranges::any_of(columns, has_name_beyond_ascii)) {
    facts.push_back(
        {"categories",
         "from pandas, XGBoost 3.1 to 3.3 cut short a list of names that is not all ASCII, and the "
         "file does not always show it. If its names are not yours, train with XGBoost 3.4",
         true});
  }
  return columns;
}

}  // namespace tael::xgboost
