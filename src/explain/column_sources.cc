#include "explain/column_sources.h"

#include <algorithm>
#include <iterator>

#include "ops/category.h"
#include "ops/element_trace.h"
#include "ops/forest.h"
#include "ops/gather.h"
#include "ops/lookup.h"
#include "ops/matmul.h"

namespace tael {
namespace {

// A tag indexes sets_, or is kSum or kMixed.
class SourceTrace : public ElementTrace {
 public:
  SourceTrace(const Graph& graph, const RowSchema& schema, Combinations combinations)
      : ElementTrace(graph) {
    if (combinations == Combinations::WholeCategories)
      credited_parts_ = std::ranges::count(schema.fields(), DType::String, &Field::dtype);
    std::vector<Tags> inputs;
    for (const RowSchema::Slot& slot : schema.slots())
      inputs.emplace_back(slot.row_shape.elements());
    for (int32_t i = 0; i < std::ssize(schema.fields()); ++i)
      inputs[schema.fields()[i].input][schema.fields()[i].element] = add({i});
    for (size_t i = 0; i < inputs.size(); ++i) set_tags(graph.inputs[i].value, inputs[i]);
  }

  std::optional<std::vector<FieldSet>> sources(ValueId value) {
    std::vector<FieldSet> found;
    for (const Tag tag : trace(value)) {
      if (tag < 0) return {};
      found.push_back(sets_[tag]);
    }
    return found;
  }

  bool is_additive(ValueId value) {
    return std::ranges::all_of(trace(value), [&](Tag tag) { return is_term(tag); });
  }

 private:
  static constexpr Tag kSum = -2;  // Of terms that each come from one field.
  static constexpr Tag kMixed = -1;
  static constexpr Tag kNoField = 0;

  Tag add(FieldSet set) {
    sets_.push_back(std::move(set));
    return std::ssize(sets_) - 1;
  }

  // The tag of any function of these elements.
  static Tag common(std::span<const Tag> tags, Tag found = kNoField) {
    for (const Tag tag : tags) {
      if (tag != kNoField && tag != found) found = found == kNoField ? tag : kMixed;
    }
    return found == kSum ? kMixed : found;
  }

  bool is_term(Tag tag) const { return tag == kSum || (tag >= 0 && sets_[tag].size() < 2); }

  // The tag of their weighted sum.
  Tag sum_of(std::span<const Tag> tags) const {
    const Tag one = common(tags);
    const bool adds_terms = std::ranges::all_of(tags, [&](Tag tag) { return is_term(tag); });
    return one == kMixed && adds_terms ? kSum : one;
  }

  static bool is_linear(const Formula::Term& term, std::span<const Tag> args) {
    if (term.dtype != DType::F64) return false;
    if (term.op == ScalarOp::Multiply) return args[0] == kNoField || args[1] == kNoField;
    if (term.op == ScalarOp::Divide) return args[1] == kNoField;
    return term.op == ScalarOp::Add || term.op == ScalarOp::Subtract || term.op == ScalarOp::Negate;
  }

  Tags leaf_tags(ValueId value) override { return Tags(shape_of(value).elements(), kNoField); }

  Tag map_tag(const Formula& formula, std::span<const Tag> inputs) override {
    Tags terms;
    for (const Formula::Term& term : formula.terms) {
      Tags args;
      for (int i = 0; i < info(term.op).arity; ++i) args.push_back(terms[term.args[i]]);
      terms.push_back(term.op == ScalarOp::Input ? inputs[term.args[0]]
                      : is_linear(term, args)    ? sum_of(args)
                                                 : common(args));
    }
    return terms.back();
  }

  Tags other_tags(const Node& node, ValueId output) override {
    if (node.op == kLookup.name || node.op == kHashCategory.name) {
      Tags tags = tags_of(node.inputs[0]);
      std::ranges::replace(tags, kSum, kMixed);
      return tags;
    }
    if (node.op == kCombinationLookup.name) return combination_tags(node);
    if (node.op == kForest.name) return forest_tags(node);
    Tags tags(shape_of(output).elements());
    if (node.op == kMatMul.name && graph().type(output).dtype == DType::F64 &&
        graph().constant(node.inputs[1]) != nullptr)
      return Tags(tags.size(), sum_of(tags_of(node.inputs[0])));
    if (node.op == kGather.name && graph().constant(node.inputs[0]) != nullptr) {
      const Tags& indices = tags_of(node.inputs[1]);
      const int64_t inner = split_at(shape_of(node.inputs[0]), node.get<int64_t>("axis")).inner;
      for (size_t i = 0; i < tags.size(); ++i)
        tags[i] = common({&indices[i / inner % indices.size()], 1});
      return tags;
    }
    Tag all = kNoField;
    for (const ValueId input : node.inputs) {
      if (graph().constant(input) == nullptr) all = common(tags_of(input), all);
    }
    std::ranges::fill(tags, all);
    return tags;
  }

  Tags forest_tags(const Node& node) {
    const Forest& forest = forest_of(node);
    const Tags& features = tags_of(node.inputs[0]);
    const Tag all = forest.linear_terms.empty() && std::ssize(features) == forest.feature_count
                        ? kNoField
                        : common(features);
    Tags tags(shape_of(node.outputs[0]).elements(), all);
    for (size_t tree = 0; tree < forest.trees.size(); ++tree) {
      Tag read = kNoField;
      for (int32_t i = forest.trees[tree].root; i < forest.end_of_tree(tree); ++i) {
        const TreeNode& split = forest.nodes[i];
        if (split.kind != NodeKind::Leaf) read = common({&features[split.feature], 1}, read);
      }
      for (Tag& tag : std::span(tags).subspan(forest.trees[tree].output, forest.leaf_width))
        tag = common({&read, 1}, tag);
    }
    return tags;
  }

  Tags combination_tags(const Node& node) {
    const Tags& parts = tags_of(node.inputs[0]);
    const std::vector<int64_t>& tables = node.get<std::vector<int64_t>>("tables");
    auto column = node.get<std::vector<int64_t>>("columns").begin();
    Tags tags;
    for (size_t table = 0; table < tables.size(); table += 3) {
      FieldSet fields;
      bool mixed = false;
      for (int64_t i = 0; i < tables[table]; ++i, ++column) {
        const Tag part = *column < credited_parts_ ? parts[*column] : kNoField;
        mixed |= part < 0;
        if (part >= 0) std::ranges::copy(sets_[part], std::back_inserter(fields));
      }
      std::ranges::sort(fields);
      fields.erase(std::unique(fields.begin(), fields.end()), fields.end());
      tags.insert(tags.end(), tables[table + 2], mixed ? kMixed : add(std::move(fields)));
    }
    return tags;
  }

  std::vector<FieldSet> sets_{1};
  int64_t credited_parts_ = INT64_MAX;  // A combination's input starts with the categories.
};

}  // namespace

std::optional<std::vector<FieldSet>> find_column_sources(const Graph& graph,
                                                         const RowSchema& schema, ValueId value,
                                                         Combinations combinations) {
  return SourceTrace(graph, schema, combinations).sources(value);
}

bool is_additive(const Graph& graph, const RowSchema& schema, ValueId value) {
  return graph.type(value).dtype == DType::F64 &&
         SourceTrace(graph, schema, Combinations::AllFields).is_additive(value);
}

}  // namespace tael
