#include "table/learned_values.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <numeric>
#include <set>
#include <sstream>

#include "ops/category.h"
#include "ops/element_trace.h"
#include "ops/lookup.h"
#include "ops/map.h"
#include "table/categories.h"
#include "table/convert.h"

namespace tael {
namespace {

// Follows each element of the inputs forward, for as long as it is only moved, cast or hashed. A
// tag is the element's place in the row.
class EncoderTrace : public ElementTrace {
 public:
  explicit EncoderTrace(const Graph& graph) : ElementTrace(graph) {
    for (const Input& input : graph.inputs) {
      Tags tags(shape_of(input.value).elements());
      std::iota(tags.begin(), tags.end(), std::ssize(learned_));
      learned_.resize(learned_.size() + tags.size());
      set_tags(input.value, std::move(tags));
      carriers_.insert(input.value);
    }
    is_read_freely_.resize(learned_.size());
  }

  std::vector<LearnedValues> find() && {
    for (const Node& node : graph().nodes) {
      if (std::ranges::any_of(node.inputs, [&](ValueId id) { return carriers_.contains(id); }))
        follow(node);
    }
    for (size_t i = 0; i < learned_.size(); ++i) {
      if (is_read_freely_[i] && !learned_[i].hashes) learned_[i] = {};
      if (!learned_[i].names) continue;
      std::vector<std::string>& names = learned_[i].names->categories;
      std::ranges::sort(names);
      names.erase(std::unique(names.begin(), names.end()), names.end());
    }
    return std::move(learned_);
  }

 private:
  static constexpr Tag kNoElement = -1;

  // A one-hot encoder puts a number that is no category in the place of NaN, before its cast.
  static bool keeps_values(const Node& node) {
    if (node.op != kMap.name || node.inputs.size() != 1) return false;
    return std::ranges::all_of(node.get<Formula>("formula").terms, [&](const Formula::Term& term) {
      const bool guards_nan = std::ranges::count(node.layers, "OneHotEncoder") > 0;
      return term.op == ScalarOp::Input || term.op == ScalarOp::Cast || guards_nan;
    });
  }

  void follow(const Node& node) {
    if (node.op == kHashCategory.name)
      for_each_element(node.inputs[0], [&](size_t, Tag tag) { learned_[tag].hashes.emplace(); });
    if (node.op == kHashCategory.name || only_moves(node) || keeps_values(node)) {
      trace_node(node);
      carriers_.insert(node.outputs[0]);
    } else if (node.op == kLookup.name) {
      for_each_element(node.inputs[0], [&](size_t, Tag tag) { add_keys(node, learned_[tag]); });
    } else {
      if (node.op == kCombinationLookup.name) add_statistics(node);
      if (node.op == kMap.name) add_tested_hashes(node);
      for (const ValueId input : node.inputs)
        for_each_element(input, [&](size_t, Tag tag) { is_read_freely_[tag] = true; });
    }
  }

  template <class Visit>
  void for_each_element(ValueId value, Visit visit) {
    if (!carriers_.contains(value)) return;
    const Tags& tags = tags_of(value);
    for (size_t place = 0; place < tags.size(); ++place) {
      if (tags[place] != kNoElement) visit(place, tags[place]);
    }
  }

  void add_keys(const Node& lookup, LearnedValues& learned) const {
    const TensorView keys = graph().constant(lookup.inputs[1])->view();
    if (keys.dtype == DType::String) {
      if (!learned.names) learned.names = Column{.unknown = UnknownCategory::Missing};
      for (const std::string_view key : keys.values<std::string_view>())
        learned.names->categories.emplace_back(key);
      if (lookup.get<int64_t>("required") != 0) learned.names->unknown = UnknownCategory::Error;
      return;
    }
    if (!learned.numbers) learned.numbers.emplace();
    for (int64_t i = 0; i < keys.shape.elements(); ++i) {
      const auto key = static_cast<double>(number_at(keys, i));
      if (std::isnan(key))
        learned.numbers->has_nan = true;
      else
        learned.numbers->numbers.insert(key);
    }
  }

  void add_statistics(const Node& node) {
    for (const auto& [column, hashes] : single_column_hashes(graph(), node)) {
      const Tags& tags = tags_of(node.inputs[0]);
      if (column >= std::ssize(tags) || tags[column] == kNoElement) continue;
      std::optional<HashedCategories>& known = learned_[tags[column]].hashes;
      if (!known) continue;
      known->hashes.insert(hashes.begin(), hashes.end());
      known->is_complete = true;
    }
  }

  // CatBoost's one-hot tests compare a row of hashes with a constant row.
  void add_tested_hashes(const Node& node) {
    const Tensor* row = node.inputs.size() == 2 ? graph().constant(node.inputs[1]) : nullptr;
    for_each_element(node.inputs[0], [&](size_t place, Tag tag) {
      std::optional<HashedCategories>& known = learned_[tag].hashes;
      if (!known) return;
      if (row != nullptr && row->dtype() == DType::I64 && place < row->shape().elements())
        known->hashes.insert(static_cast<int32_t>(row->values<int64_t>()[place]));
      for (const Formula::Term& term : node.get<Formula>("formula").terms) {
        if (term.op == ScalarOp::Constant && term.dtype == DType::I64)
          known->hashes.insert(static_cast<int32_t>(term.bits));
      }
    });
  }

  Tags leaf_tags(ValueId value) override { return Tags(shape_of(value).elements(), kNoElement); }
  Tag map_tag(const Formula&, std::span<const Tag> inputs) override { return inputs[0]; }
  Tags other_tags(const Node& node, ValueId) override { return tags_of(node.inputs[0]); }

  std::set<ValueId> carriers_;  // The values that hold elements of the inputs.
  std::vector<LearnedValues> learned_;
  std::vector<bool> is_read_freely_;  // Something other than an encoder reads it.
};

template <class Visit>
void for_each_number(const std::string& text, Visit visit) {
  std::istringstream numbers(text);
  for (double number = 0; numbers >> number;) visit(number);
}

// Trees test only some of a column's values, so importers say in facts what else their files show.
void add_facts(const Graph& graph, std::vector<LearnedValues>& learned) {
  const std::vector<int64_t> one_row(graph.symbols.size(), 1);
  int64_t width = 0;
  for (const Input& input : graph.inputs)
    width += product(graph.type(input.value).dims).evaluate(one_row);
  const auto subject_of = [&](const Fact& fact, std::string_view topic) -> LearnedValues* {
    if (!fact.name.starts_with(topic)) return nullptr;
    const int64_t column = std::strtoll(fact.name.c_str() + topic.size(), nullptr, 10);
    if (column < 1 || column > width) return nullptr;
    learned.resize(width);
    return &learned[column - 1];
  };
  for (const Fact& fact : graph.facts) {
    if (LearnedValues* column = subject_of(fact, "codes of column ")) {
      // A missing value is no unknown category.
      EncodedNumbers known{.has_nan = true, .has_any_code = fact.text == "0 and up"};
      for_each_number(fact.text, [&](double code) { known.numbers.insert(code); });
      column->numbers = std::move(known);
    } else if (LearnedValues* tested = subject_of(fact, "categories of column ")) {
      if (tested->hashes) tested->hashes->is_complete = true;
    } else if (fact.name == "hashes of all categories") {
      const auto all = std::make_shared<std::unordered_set<int32_t>>();
      for_each_number(fact.text, [&](double hash) {
        if (std::abs(hash) <= UINT32_MAX)
          all->insert(static_cast<int32_t>(static_cast<int64_t>(hash)));
      });
      for (LearnedValues& each : learned) {
        if (each.hashes) each.hashes->all_hashes = all;
      }
    }
  }
}

}  // namespace

std::optional<std::string_view> HashedCategories::find(std::string_view text,
                                                       std::string& respelled) const {
  if (hashes.contains(category_hash(text))) return text;
  std::vector<std::string> others = other_spellings(text);
  for (std::string& other : others) {
    if (hashes.contains(category_hash(other))) return respelled = std::move(other);
  }
  const auto is_listed = [&](std::string_view spelling) {
    return all_hashes->contains(category_hash(spelling));
  };
  if (all_hashes && !is_listed(text) && std::ranges::none_of(others, is_listed))
    return std::nullopt;
  // With no hash at all, nothing shows which of several spellings training saw.
  if (is_complete ||
      (hashes.empty() && !others.empty() && text.find_first_not_of("-0123456789") != text.npos))
    return std::nullopt;
  return text;
}

bool EncodedNumbers::contains(double number) const {
  if (has_any_code && number >= 0) return number == std::floor(number);
  return std::isnan(number)
             ? has_nan
             : numbers.contains(number) || numbers.contains(static_cast<float>(number));
}

std::vector<LearnedValues> find_learned_values(const Graph& graph) {
  const auto is_encoder = [](const Node& node) {
    return node.op == kLookup.name || node.op == kHashCategory.name;
  };
  std::vector<LearnedValues> learned;
  if (std::ranges::any_of(graph.nodes, is_encoder)) learned = EncoderTrace(graph).find();
  // A model that is made of others may have their facts, but does not have their columns.
  constexpr std::string_view kPlainFormats[] = {"CatBoost", "LightGBM", "PMML", "Scorecard",
                                                "XGBoost"};
  if (std::ranges::count(kPlainFormats, graph.format) > 0) add_facts(graph, learned);
  return learned;
}

}  // namespace tael
