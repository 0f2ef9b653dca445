#include "import/lightgbm/columns.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/settings.h"
#include "base/strings.h"
#include "import/document/document.h"
#include "import/document/scalars.h"
#include "import/ensemble/scoring_graph.h"

namespace tael::lightgbm {
namespace {

std::string category_setting() { return setting_name("--category-column", "category_columns"); }

// What training recorded of a feature's values.
struct Values {
  bool categorical = false;
  bool may_be_codes = true;
  double largest = -1;  // Unknown for a feature that training did not use.
};

// One of feature_infos: "none", the range "[0:2.5]" or the codes "-1:2:0:1".
Values read_values(std::string_view info) {
  if (info == "none") return {};
  Values values{.categorical = !info.starts_with('[')};
  for (const std::string_view word : split_on(info, "[:]")) {
    const auto value = scalar_from<double>(word);
    values.may_be_codes &= values.categorical || (value >= 0 && value == std::trunc(value));
    values.largest = std::max(values.largest, value);
  }
  return values;
}

std::vector<Values> read_feature_values(const ModelText& model, size_t count) {
  std::vector<Values> features;
  at_place("feature_infos", [&] {
    for (const std::string_view info : split_on(model.header.text("feature_infos"), " "))
      features.push_back(read_values(info));
    check_model(features.size() == count, "expected {}, but found {}", count, features.size());
  });
  for (const std::string_view word : split_on(model.categorical_feature, " ,]")) {
    const std::optional<uint64_t> feature = parse_scalar<uint64_t>(word);
    if (feature && *feature < count) features[*feature].categorical = true;
  }
  return features;
}

// A column without a name for each list of pandas_categorical.
std::vector<Column> read_category_lists(std::string_view json) {
  std::vector<Column> lists;
  if (json.empty() || json == "null") return lists;
  const Document document = Document::from_json(json);
  for (const Element& list : document.root().items()) {
    Column column{.categories = list.texts(),
                  .numeric_categories = list.is_list_of_numbers(),
                  .unknown = UnknownCategory::Missing};
    for (std::string& name : column.categories) {
      if (!list.is_list_of_numbers() || (name != "true" && name != "false")) continue;
      name = name == "true" ? "True" : "False";  // As pandas writes them in a table.
      column.numeric_categories = false;
    }
    lists.push_back(std::move(column));
  }
  return lists;
}

constexpr int64_t kNoFit = -(int64_t{1} << 60);

// Whether a column that is given this list by mistake would go unseen. A list of text would not, as
// its true column then fails to read as numbers, and a list that counts from 0 changes no value.
bool could_mislead(const Column& list) {
  bool counts_from_zero = true;
  for (size_t code = 0; code < list.categories.size(); ++code) {
    const std::optional<double> number = parse_scalar<double>(list.categories[code]);
    if (!number) return false;
    counts_from_zero &= *number == static_cast<double>(code);
  }
  return !counts_from_zero;
}

// What the search needs to know of a list.
struct ListShape {
  double last_code = 0;
  bool is_text = false;
  bool could_mislead = false;
};

// The two accounts of a list's column. One that pandas typed as a category is usually trained as
// categorical. But an ordered one is trained as numbers from 0 up to its last code, and a column
// of plain integers can be declared categorical. A list is placed only where both accounts agree.
enum class Account : uint8_t { TrainedAsCategorical, FillsTheCodes };

// How well a list suits a feature.
int64_t fit(const ListShape& list, const Values& values, Account account) {
  if (!values.may_be_codes || values.largest > list.last_code) return kNoFit;
  if (account == Account::FillsTheCodes && list.could_mislead)
    return (static_cast<int64_t>(values.largest) + 1) << 32;
  return (values.categorical ? int64_t{1} << 32 : 0) +
         (list.is_text && values.largest == list.last_code ? 1 : 0);
}

// The rising features, one for each list, that fit best. Among equals it takes the earliest, or the
// latest. Empty if none fit.
std::vector<size_t> best_features(std::span<const ListShape> lists,
                                  std::span<const Values> features, Account account,
                                  bool earliest) {
  // best[i * width + s]: the best fit of the lists from i on, once s features have been passed
  // over.
  const size_t width = features.size() - lists.size() + 1;
  std::vector<int64_t> best((lists.size() + 1) * width);
  const auto if_taken = [&](size_t i, size_t s) {
    const int64_t total = fit(lists[i], features[i + s], account) + best[(i + 1) * width + s];
    return total < 0 ? kNoFit : total;
  };
  const auto if_passed = [&](size_t i, size_t s) {
    return s + 1 < width ? best[i * width + s + 1] : kNoFit;
  };
  for (size_t i = lists.size(); i-- > 0;) {
    for (size_t s = width; s-- > 0;)
      best[i * width + s] = std::max(if_taken(i, s), if_passed(i, s));
  }
  std::vector<size_t> chosen;
  for (size_t i = 0, s = 0; i < lists.size() && best.front() != kNoFit; ++i) {
    while (earliest ? if_taken(i, s) < if_passed(i, s) : if_taken(i, s) <= if_passed(i, s)) ++s;
    chosen.push_back(i + s);
  }
  return chosen;
}

std::vector<size_t> infer_features(const ModelText& model, std::span<const Column> lists,
                                   std::span<const std::string> names) {
  const std::string remedy =
      "name each column that had pandas' category type with " + category_setting();
  constexpr size_t kMaxSearch = size_t{1} << 24;
  if (lists.size() * (names.size() - lists.size()) > kMaxSearch)
    fail(ErrorCode::InvalidArgument, "there are too many lists to place; {}", remedy);

  const std::vector<Values> features = read_feature_values(model, names.size());
  std::vector<ListShape> shapes;
  for (const Column& list : lists) {
    shapes.push_back({static_cast<double>(list.categories.size()) - 1, !list.numeric_categories,
                      could_mislead(list)});
  }

  std::vector<size_t> chosen = best_features(shapes, features, Account::TrainedAsCategorical, true);
  check_model(!chosen.empty(), "the lists do not fit the features; {}", remedy);
  std::vector<std::set<size_t>> owners(lists.size());
  for (const Account account : {Account::TrainedAsCategorical, Account::FillsTheCodes}) {
    for (const bool earliest : {true, false}) {
      const std::vector<size_t> rival = best_features(shapes, features, account, earliest);
      for (size_t i = 0; i < rival.size(); ++i) owners[i].insert(rival[i]);
    }
  }
  for (size_t i = 0; i < lists.size(); ++i) {
    if (owners[i].size() == 1) continue;
    std::vector<std::string> quoted;
    for (const size_t feature : owners[i]) quoted.push_back(excerpt(names[feature]));
    fail(ErrorCode::InvalidArgument,
         "the file does not say whether the categories {} belong to {}; {}",
         excerpt(join(lists[i].categories)), join(quoted, " or to "), remedy);
  }
  return chosen;
}

std::vector<size_t> find_features(std::span<const std::string> wanted,
                                  std::span<const std::string> names) {
  std::vector<size_t> features;
  for (std::string name : wanted) {
    std::ranges::replace(name, ' ', '_');  // As LightGBM does.
    features.push_back(std::ranges::find(names, name) - names.begin());
    if (features.back() == names.size())
      fail(ErrorCode::InvalidArgument, "{}: no feature is named {}", category_setting(),
           excerpt(name));
  }
  std::ranges::sort(features);
  features.erase(std::unique(features.begin(), features.end()), features.end());
  return features;
}

}  // namespace

std::vector<Column> read_columns(const ModelText& model, int32_t feature_count,
                                 std::span<const std::string> category_columns) {
  const std::vector<std::string_view> words = split_on(model.header.text("feature_names"), " ");
  const std::vector<std::string> names(words.begin(), words.end());
  check_model(!names.empty(), "feature_names is empty");
  std::vector<Column> columns = feature_columns(feature_count, names, "Column_");

  at_place("pandas_categorical", [&] {
    std::vector<Column> lists = read_category_lists(model.pandas_categorical);
    if (lists.empty() && category_columns.empty()) return;
    check_model(lists.size() <= names.size(), "there are {} lists for {} features", lists.size(),
                names.size());
    const std::vector<size_t> features = category_columns.empty()
                                             ? infer_features(model, lists, names)
                                             : find_features(category_columns, names);
    if (features.size() != lists.size()) {
      fail(ErrorCode::InvalidArgument, "there are {} lists, but {} names {}", lists.size(),
           category_setting(), features.size());
    }
    for (size_t i = 0; i < lists.size(); ++i) {
      lists[i].name = columns[features[i]].name;
      columns[features[i]] = std::move(lists[i]);
    }
  });
  return columns;
}

void describe_codes(const ModelText& model, std::span<const Column> columns,
                    std::vector<Fact>& facts) {
  if (!model.header.has("feature_infos")) return;
  const std::vector<std::string_view> infos = split_on(model.header.text("feature_infos"), " ");
  for (size_t i = 0; i < std::min(infos.size(), columns.size()); ++i) {
    if (infos[i] == "none" || infos[i].starts_with('[') || !columns[i].categories.empty()) continue;
    std::vector<std::string> codes;
    for (const std::string_view code : split_on(infos[i], ":")) {
      if (code != "-1") codes.emplace_back(code);  // The bin of all other values.
    }
    list_known_codes(facts, i, join(codes, " "));
  }
}

}  // namespace tael::lightgbm
