#include "explain/column_sources.h"

#include <algorithm>
#include <iterator>

#include "ops/category.h"
#include "ops/element_trace.h"
#include "ops/gather.h"
#include "ops/lookup.h"

namespace tael {
namespace {

// A tag indexes sets_, or is kMixed.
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
      if (tag == kMixed) return {};
      found.push_back(sets_[tag]);
    }
    return found;
  }

 private:
  static constexpr Tag kMixed = -1;
  static constexpr Tag kNoField = 0;

  Tag add(FieldSet set) {
    sets_.push_back(std::move(set));
    return std::ssize(sets_) - 1;
  }

  static Tag common(std::span<const Tag> tags, Tag found = kNoField) {
    for (const Tag tag : tags) {
      if (tag != kNoField && tag != found) found = found == kNoField ? tag : kMixed;
    }
    return found;
  }

  Tags leaf_tags(ValueId value) override { return Tags(shape_of(value).elements(), kNoField); }
  Tag map_tag(const Formula&, std::span<const Tag> inputs) override { return common(inputs); }

  Tags other_tags(const Node& node, ValueId output) override {
    if (node.op == kLookup.name || node.op == kHashCategory.name) return tags_of(node.inputs[0]);
    if (node.op == kCombinationLookup.name) return combination_tags(node);
    Tags tags(shape_of(output).elements());
    if (node.op == kGather.name && graph().constant(node.inputs[0]) != nullptr) {
      const Tags& indices = tags_of(node.inputs[1]);
      const int64_t inner = split_at(shape_of(node.inputs[0]), node.get<int64_t>("axis")).inner;
      for (size_t i = 0; i < tags.size(); ++i) tags[i] = indices[i / inner % indices.size()];
      return tags;
    }
    Tag all = kNoField;
    for (const ValueId input : node.inputs) {
      if (graph().constant(input) == nullptr) all = common(tags_of(input), all);
    }
    std::ranges::fill(tags, all);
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
        mixed |= part == kMixed;
        if (part != kMixed) std::ranges::copy(sets_[part], std::back_inserter(fields));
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

}  // namespace tael
