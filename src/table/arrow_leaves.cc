#include "table/arrow_leaves.h"

#include <algorithm>

namespace tael {
namespace {

int64_t count_elements_named(const std::string& list, const RowSchema& schema) {
  int64_t count = 0;
  while (schema.find(fmt::format("{}.{}", list, count))) ++count;
  return count;
}

void add_elements(const ArrowLeaf& list, int64_t length, std::vector<ArrowLeaf>& leaves) {
  for (int64_t i = 0; i < length; ++i) {
    ArrowLeaf& element =
        leaves.emplace_back(ArrowLeaf{fmt::format("{}.{}", list.name, i), list.column, list.steps});
    element.steps.push_back({.element = i, .length = length});
  }
}

void add_leaves(ArrowLeaf leaf, const ArrowValues& type, const RowSchema& schema,
                std::vector<ArrowLeaf>& leaves) {
  const bool is_list = type.kind() == ArrowValues::Kind::List;
  if (const int64_t length = is_list ? count_elements_named(leaf.name, schema) : 0; length > 0) {
    add_elements(leaf, length, leaves);
  } else if (type.kind() == ArrowValues::Kind::Struct && !schema.find(leaf.name)) {
    for (const ArrowValues& member : type.children()) {
      ArrowLeaf part{fmt::format("{}.{}", leaf.name, member.name()), leaf.column, leaf.steps};
      part.steps.push_back({.member = std::string(member.name())});
      add_leaves(std::move(part), member, schema, leaves);
    }
  } else {
    leaves.push_back(std::move(leaf));
  }
}

}  // namespace

std::vector<ArrowLeaf> find_leaves(std::span<const ArrowType> columns, const RowSchema& schema) {
  // A model without names may have all its values in one list, whatever that is called.
  const std::vector<Field>& fields = schema.fields();
  const bool may_be_one_list =
      columns.size() < fields.size() && std::ranges::none_of(fields, &Field::needs_name);
  std::vector<ArrowLeaf> leaves;
  for (int32_t column = 0; column < std::ssize(columns); ++column) {
    const ArrowValues type(*columns[column], nullptr);
    const ArrowLeaf whole{std::string(type.name()), column};
    if (may_be_one_list && type.kind() == ArrowValues::Kind::List &&
        count_elements_named(whole.name, schema) == 0)
      add_elements(whole, std::ssize(fields), leaves);
    else
      add_leaves(whole, type, schema, leaves);
  }
  return leaves;
}

LeafValues::LeafValues(const ArrowLeaf& leaf, const ArrowValues& column)
    : leaf_(&leaf), values_(&column) {
  for (const ArrowLeaf::Step& step : leaf.steps) {
    if (values_->kind() == ArrowValues::Kind::Null) return;
    const std::vector<ArrowValues>& children = values_->children();
    const bool is_list = step.length > 0;
    const auto child =
        is_list ? children.begin() : std::ranges::find(children, step.member, &ArrowValues::name);
    if (values_->kind() != (is_list ? ArrowValues::Kind::List : ArrowValues::Kind::Struct) ||
        child == children.end()) {
      fail(ErrorCode::InvalidArgument, "a later part of the table has no column {}",
           in_quotes(leaf.name));
    }
    parents_.push_back(std::exchange(values_, &*child));
  }
  if (values_->has_unknown_type()) {
    fail(ErrorCode::InvalidArgument,
         "the column {} is of a type that Tael does not read, which Arrow writes as {}; cast it to "
         "numbers or text",
         in_quotes(leaf.name), in_quotes(values_->format()));
  }
}

int64_t LeafValues::index_of(int64_t row, std::string& problem) const {
  for (size_t i = 0; i < parents_.size(); ++i) {
    const ArrowValues& parent = *parents_[i];
    const ArrowLeaf::Step& step = leaf_->steps[i];
    if (parent.is_null(row)) return kNull;
    if (step.length == 0) {
      row = parent.member_index(row);
      continue;
    }
    const auto [first, end] = parent.elements(row);
    if (end - first != step.length) {
      problem = fmt::format("the list {} has {}, and should have {}", in_quotes(parent.name()),
                            counted(end - first, "element"), step.length);
      return kNull;
    }
    row = first + step.element;
  }
  return values_->is_null(row) ? kNull : row;
}

}  // namespace tael
