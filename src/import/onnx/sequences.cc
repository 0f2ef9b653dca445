#include "import/onnx/sequences.h"

#include "import/onnx/operators.h"

namespace tael::onnx {
namespace {

constexpr int64_t kMostItems = 1 << 16;

// The position that an input gives, from 0 up to `last`.
int64_t place_in(const Layer& layer, size_t input, const Operands& items, int64_t last) {
  const auto given = static_cast<int64_t>(layer.number_at(input));
  const int64_t place = given < 0 ? given + std::ssize(items) : given;
  check_model(place >= 0 && place <= last, "a sequence of {} has no position {}", items.size(),
              given);
  return place;
}

Operand empty_sequence(const Layer& layer) { return sequence_of(layer.builder(), {}); }
Operand construct_sequence(const Layer& layer) {
  return sequence_of(layer.builder(), layer.inputs());
}

Operand sequence_length(const Layer& layer) {
  return reshape(layer.builder().integers({std::ssize(items_of(layer.any_input(0)))}), {});
}

Operand sequence_at(const Layer& layer) {
  const Operands items = items_of(layer.any_input(0));
  return items[place_in(layer, 1, items, std::ssize(items) - 1)];
}

Operand insert_item(const Layer& layer) {
  Operands items = items_of(layer.any_input(0));
  const int64_t end = std::ssize(items);
  items.insert(items.begin() + (layer.optional_input(2) ? place_in(layer, 2, items, end) : end),
               layer.input(1));
  return sequence_of(layer.builder(), items);
}

Operand erase_item(const Layer& layer) {
  Operands items = items_of(layer.any_input(0));
  check_model(!items.empty(), "the sequence is empty");
  const int64_t last = std::ssize(items) - 1;
  items.erase(items.begin() + (layer.optional_input(1) ? place_in(layer, 1, items, last) : last));
  return sequence_of(layer.builder(), items);
}

Operand split_to_sequence(const Layer& layer) {
  const Operand x = layer.input(0);
  const int64_t axis = layer.integer("axis", 0);
  const std::optional<Operand> split = layer.optional_input(1);
  Dims sizes = split ? layer.extents_at(1) : Dims{1};
  if (!split || split->rank() == 0) {
    refuse_if(!x.dim(axis).is_constant() || !sizes[0].is_constant(),
              "a sequence whose length depends on a dynamic axis");
    const int64_t extent = x.dim(axis).constant();
    const int64_t size = sizes[0].constant();
    check_model(size > 0 && extent / size <= kMostItems, "it cannot cut {} into pieces of {}",
                extent, size);
    sizes.assign(extent / size, size);
    if (extent % size != 0) sizes.emplace_back(extent % size);
  }
  Operands pieces = cut_into(x, axis, sizes);
  if (!split && !layer.flag("keepdims", true))
    for (Operand& piece : pieces) piece = squeeze(piece, {axis});
  return sequence_of(layer.builder(), pieces);
}

Operand join_sequence(const Layer& layer) {
  const int64_t axis = layer.integer("axis");
  const auto* sequence = layer.any_input(0).stands_for<Sequence>();
  if (sequence && sequence->prejoined && axis == 0 && !layer.flag("new_axis"))
    return {layer.builder(), sequence->items[0]};
  const Operands items = items_of(layer.any_input(0));
  check_model(!items.empty(), "the sequence is empty");
  return layer.flag("new_axis") ? stack(items, axis) : concat(items, axis);
}

// A tensor that is present is its own optional, and an absent one is an empty sequence.
Operand make_optional_value(const Layer& layer) {
  if (layer.node().inputs.empty() || layer.node().inputs[0].empty()) return empty_sequence(layer);
  return layer.input(0);
}

bool is_present(const Layer& layer) {
  if (layer.node().inputs.empty() || layer.node().inputs[0].empty()) return false;
  const auto* sequence = layer.any_input(0).stands_for<Sequence>();
  refuse_if(sequence && !sequence->items.empty(), "an optional sequence");
  return sequence == nullptr;
}

Operand has_element(const Layer& layer) {
  return layer.builder().scalar(is_present(layer), DType::Bool);
}

Operand get_element(const Layer& layer) {
  check_model(is_present(layer), "the optional is empty");
  return layer.input(0);
}

}  // namespace

Operand sequence_of(Builder& builder, const Operands& items) {
  Sequence sequence;
  for (const Operand& item : items) sequence.items.push_back(item.id());
  return builder.stand_in(std::move(sequence));
}

Operands items_of(Operand sequence) {
  const auto* found = sequence.stands_for<Sequence>();
  check_model(found != nullptr, "it takes a sequence, not {}", sequence.describe());
  refuse_if(found->prejoined, "a sequence whose length depends on a dynamic axis");
  Operands items;
  for (const ValueId item : found->items) items.emplace_back(sequence.builder(), item);
  return items;
}

std::span<const Operator> sequence_operators() {
  static const Operator kOperators[] = {
      {"ConcatFromSequence", join_sequence, "axis new_axis"},
      {"Optional", make_optional_value, "type", "Of a tensor"},
      {"OptionalGetElement", get_element},
      {"OptionalHasElement", has_element},
      {"SequenceAt", sequence_at},
      {"SequenceConstruct", construct_sequence},
      {"SequenceEmpty", empty_sequence, "dtype"},
      {"SequenceErase", erase_item},
      {"SequenceInsert", insert_item},
      {"SequenceLength", sequence_length},
      {"SplitToSequence", split_to_sequence, "axis keepdims",
       "The number of pieces is known at load"},
  };
  return kOperators;
}

}  // namespace tael::onnx
