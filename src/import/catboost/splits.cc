#include "import/catboost/splits.h"

#include <limits>
#include <map>

#include "import/catboost/ctr.h"
#include "import/document/scalars.h"
#include "import/ensemble/scoring_graph.h"
#include "ops/gather.h"
#include "ops/map.h"
#include "ops/movement.h"

namespace tael::catboost {
namespace {

template <class T>
std::vector<T> numbers_of(const Element& entry, std::string_view key) {
  const std::optional<Element> list = entry.find(key);
  return list ? list->numbers<T>() : std::vector<T>();
}

template <class T>
ValueId add_vector(Graph& graph, const std::vector<T>& values) {
  return graph.add_constant(Tensor::of({std::ssize(values)}, values));
}

ValueId join_columns(Graph& graph, std::vector<ValueId> parts) {
  return parts.size() == 1 ? parts.front() : add_concat(graph, std::move(parts), 1);
}

// Comparisons of some columns of a matrix, each with its own value.
template <class T>
struct Comparisons {
  std::vector<int64_t> columns;
  std::vector<T> values;
  std::map<std::pair<int64_t, T>, int64_t> places;

  // Its place among them. It is added only if it is new.
  int64_t add(int64_t column, T value) {
    const auto [place, is_new] = places.try_emplace({column, value}, std::ssize(columns));
    if (is_new) {
      columns.push_back(column);
      values.push_back(value);
    }
    return place->second;
  }
};

// The matrix has the numbers, then the one-hot tests as 0 or 1, then the CTRs.
class SplitsBuilder {
 public:
  SplitsBuilder(Graph& graph, const Features& features) : graph_(graph), features_(features) {}

  Splits build(const Element& root) {
    const std::vector<Element> ctrs = root["features_info"].items_of("ctrs");
    const size_t first_node = graph_.nodes.size();
    if (features_.categories.input >= 0)
      hashes_ = add_hash_category(graph_, features_.categories.input);
    add_numbers();
    const size_t first_one_hot = splits_.size();
    add_one_hots();
    if (!ctrs.empty()) add_ctrs(ctrs, root["ctr_data"]);
    root["features_info"].check(!parts_.empty(), "there is nothing for a tree to test");
    const ValueId matrix = join_columns(graph_, parts_);
    name_nodes(graph_, first_node, "categories");
    return {matrix, std::move(splits_), first_one_hot};
  }

 private:
  void add_splits(int64_t column, const std::vector<float>& borders, bool missing_goes_left) {
    for (const float border : borders) {
      splits_.push_back({.kind = NodeKind::Threshold,
                         .missing_goes_left = missing_goes_left,
                         .feature = static_cast<int32_t>(width_ + column),
                         .threshold = border});
    }
  }

  void add_part(ValueId part) {
    parts_.push_back(part);
    width_ += graph_.type(part).dims[1].constant();
  }

  void add_numbers() {
    const std::vector<Element>& entries = features_.numbers.entries;
    for (int64_t i = 0; i < std::ssize(entries); ++i)
      add_splits(i, numbers_of<float>(entries[i], "borders"), !missing_is_largest(entries[i]));
    if (!entries.empty()) add_part(features_.numbers.input);
  }

  void add_one_hots() {
    const std::vector<Element>& entries = features_.categories.entries;
    Comparisons<int64_t> one_hots;
    for (int64_t i = 0; i < std::ssize(entries); ++i) {
      for (const int32_t hash : numbers_of<int32_t>(entries[i], "values"))
        add_splits(one_hots.add(i, hash), {0.5F}, true);
    }
    if (!one_hots.columns.empty()) add_part(add_equals(one_hots, DType::F32));
  }

  ValueId add_equals(const Comparisons<int64_t>& tests, DType dtype) {
    const ValueId hashes = add_gather(graph_, hashes_, add_vector(graph_, tests.columns), 1);
    return add_map(graph_, hashes, add_vector(graph_, tests.values),
                   [&](Expr hash, Expr wanted) { return cast(equal(hash, wanted), dtype); });
  }

  ValueId add_above(const Comparisons<float>& tests) {
    std::vector<int64_t> if_missing;
    if_missing.reserve(tests.columns.size());
    for (const int64_t column : tests.columns)
      if_missing.push_back(missing_is_largest(features_.numbers.entries[column]) ? 1 : 0);
    const ValueId numbers =
        add_gather(graph_, features_.numbers.input, add_vector(graph_, tests.columns), 1);
    return add_map(graph_,
                   {numbers, add_vector(graph_, tests.values), add_vector(graph_, if_missing)},
                   [](std::span<const Expr> x) {
                     return select(is_nan(x[0]), x[2], cast(x[0] > x[1], DType::I64));
                   });
  }

  // A key is made from the hashes, then tests on numbers, then tests on categories. The column that
  // this gives for a test on a category is right only once all those on numbers have been seen.
  int64_t key_column(const Element& element) {
    const std::string_view kind = element["combination_element"].string();
    const int64_t hashes = std::ssize(features_.categories.entries);
    if (kind == "float_feature") {
      const auto border = element["border"].number<float>();
      element.check(border < std::numeric_limits<float>::infinity(), "the border is not finite");
      return hashes +
             above_.add(features_.numbers.column_of(element["float_feature_index"]), border);
    }
    const int64_t category = features_.categories.column_of(element["cat_feature_index"]);
    if (kind == "cat_feature_value") return category;
    element.check(kind == "cat_feature_exact_value", "{} is unknown", excerpt(kind));
    return hashes + std::ssize(above_.columns) +
           equals_.add(category, element["value"].number<int32_t>());
  }

  void add_ctrs(const std::vector<Element>& ctrs, const Element& data) {
    data.check(hashes_ >= 0, "there are CTRs, but no categories");
    // CTRs that differ only in their priors or their class share a table.
    std::map<std::string_view, std::vector<size_t>> sharers;
    for (size_t i = 0; i < ctrs.size(); ++i) {
      sharers[ctrs[i]["identifier"].string()].push_back(i);
      for (const Element& element : ctrs[i]["elements"].items()) key_column(element);
    }
    std::vector<CombinationTable> tables;
    std::vector<int64_t> columns(ctrs.size());
    int64_t next_column = 0;
    for (const auto& [identifier, indexes] : sharers) {
      std::vector<Element> group;
      for (const size_t i : indexes) {
        group.push_back(ctrs[i]);
        columns[i] = next_column++;
      }
      tables.push_back(read_ctr_table(data[identifier], group));
      for (const Element& element : group.front()["elements"].items())
        tables.back().columns.push_back(key_column(element));
    }
    for (size_t i = 0; i < ctrs.size(); ++i)
      add_splits(columns[i], numbers_of<float>(ctrs[i], "borders"), true);

    std::vector<ValueId> key_parts{hashes_};
    if (!above_.columns.empty()) key_parts.push_back(add_above(above_));
    if (!equals_.columns.empty()) key_parts.push_back(add_equals(equals_, DType::I64));
    add_part(add_combination_lookup(graph_, join_columns(graph_, key_parts), tables));
  }

  Graph& graph_;
  const Features& features_;
  ValueId hashes_ = -1;

  std::vector<ValueId> parts_;
  int64_t width_ = 0;
  std::vector<TreeNode> splits_;

  Comparisons<float> above_;  // The tests that are parts of keys.
  Comparisons<int64_t> equals_;
};

}  // namespace

Splits read_splits(Graph& graph, const Element& root, const Features& features) {
  return SplitsBuilder(graph, features).build(root);
}

}  // namespace tael::catboost
