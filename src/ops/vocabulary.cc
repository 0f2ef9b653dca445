#include "ops/vocabulary.h"

#include <algorithm>
#include <bit>
#include <charconv>

#include "base/hash.h"
#include "ops/carry_axis.h"

namespace tael {
namespace {

constexpr int32_t kFreeSlot = -1;
constexpr int64_t kMostIds = int64_t{1} << 30;
constexpr int64_t kMostVocabularyRow = int64_t{1} << 48;

struct IdTable {
  std::span<const uint8_t> text;
  std::span<const int64_t> ends;
  std::span<const int32_t> slots;

  std::string_view id(int32_t index) const {
    const int64_t start = index == 0 ? 0 : ends[index - 1];
    return {reinterpret_cast<const char*>(text.data()) + start,
            static_cast<size_t>(ends[index] - start)};
  }

  // The slot that names the id, or the free one that would.
  size_t slot_of(std::string_view wanted, uint32_t hash) const {
    size_t slot = hash & (slots.size() - 1);
    while (slots[slot] != kFreeSlot && id(slots[slot]) != wanted)
      slot = (slot + 1) & (slots.size() - 1);
    return slot;
  }
};

template <class T>
std::span<const T> id_table_part(const Graph& graph, ValueId id) {
  const Tensor* tensor = graph.constant(id);
  check_model(tensor != nullptr && tensor->dtype() == dtype_of<T>(), "a vocabulary is malformed");
  return tensor->values<T>();
}

std::vector<TensorType> infer_vocabulary(Graph& graph, const Node& node) {
  expect_inputs(node, 4);
  const TensorType& x = graph.type(node.inputs[0]);
  check_model(x.dtype == DType::String || x.dtype == DType::I64, "ids are strings or int64, not {}",
              dtype_name(x.dtype));
  for (const char* attribute : {"first_row", "buckets"}) {
    const int64_t value = node.get<int64_t>(attribute);
    check_model(value >= 0 && value <= kMostVocabularyRow, "'{}' cannot be {}", attribute, value);
  }
  const IdTable table{id_table_part<uint8_t>(graph, node.inputs[1]),
                      id_table_part<int64_t>(graph, node.inputs[2]),
                      id_table_part<int32_t>(graph, node.inputs[3])};
  const auto is_id = [&](int32_t slot) {
    return slot >= kFreeSlot && slot < std::ssize(table.ends);
  };
  check_model(std::has_single_bit(table.slots.size()) && std::ranges::all_of(table.slots, is_id) &&
                  std::ranges::find(table.slots, kFreeSlot) != table.slots.end() &&
                  std::ranges::is_sorted(table.ends) &&
                  (table.ends.empty() ||
                   (table.ends.front() >= 0 && table.ends.back() == std::ssize(table.text))),
              "a vocabulary is malformed");
  return {{DType::I64, x.dims}};
}

void evaluate_vocabulary(const Node& node, const OpCall& call) {
  const IdTable table{call.inputs[1].values<uint8_t>(), call.inputs[2].values<int64_t>(),
                      call.inputs[3].values<int32_t>()};
  const int64_t first_row = node.get<int64_t>("first_row");
  const int64_t buckets = node.get<int64_t>("buckets");
  const TensorView& x = call.inputs[0];
  const auto rows = call.outputs[0].values<int64_t>();
  char digits[20];
  for (int64_t at = 0; at < std::ssize(rows); ++at) {
    const std::string_view id =
        x.dtype == DType::String
            ? x.values<std::string_view>()[at]
            : std::string_view(
                  digits, std::to_chars(digits, std::end(digits), x.values<int64_t>()[at]).ptr);
    const uint32_t hash = crc32_of(id);
    if (const int32_t known = table.slots[table.slot_of(id, hash)]; known != kFreeSlot) {
      rows[at] = first_row + known;
    } else if (buckets > 0) {
      rows[at] = first_row + std::ssize(table.ends) + hash % buckets;
    } else {
      call.reject(0, at);
      rows[at] = 0;
    }
  }
}

std::string describe_vocabulary_fault(const Graph& graph, const Node& node) {
  return fmt::format("an id in '{}' is not among the {} of its vocabulary, which has no buckets",
                     graph.values[node.inputs[0]].name,
                     graph.constant(node.inputs[2])->shape().elements());
}

}  // namespace

const OpDef kVocabulary{"Vocabulary", infer_vocabulary, evaluate_vocabulary, carry_broadcast_axis,
                        describe_vocabulary_fault};

VocabularyBuilder::VocabularyBuilder(int64_t most_ids) {
  check_model(most_ids <= kMostIds, "a vocabulary holds up to {} ids", kMostIds);
  slots_.assign(std::bit_ceil<uint64_t>(most_ids + most_ids / 2 + 1), kFreeSlot);
}

std::optional<int64_t> VocabularyBuilder::add(std::string_view id) {
  int32_t& slot = slots_[IdTable{text_, ends_, slots_}.slot_of(id, crc32_of(id))];
  if (slot != kFreeSlot) return slot;
  slot = static_cast<int32_t>(size());
  text_.insert(text_.end(), id.begin(), id.end());
  ends_.push_back(std::ssize(text_));
  return std::nullopt;
}

ValueId VocabularyBuilder::add_look_up(Graph& graph, ValueId x, int64_t first_row,
                                       int64_t buckets) const {
  const auto constant = [&](const auto& values) {
    return graph.add_constant(Tensor::of({std::ssize(values)}, values));
  };
  return add_node(graph, {"Vocabulary",
                          {x, constant(text_), constant(ends_), constant(slots_)},
                          {{"first_row", first_row}, {"buckets", buckets}}})[0];
}

}  // namespace tael
