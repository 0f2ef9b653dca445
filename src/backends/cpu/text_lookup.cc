#include "backends/cpu/text_lookup.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace tael::cpu {
namespace {

// Categories are short, so a text is hashed a word at a time, and its last word may overlap.
uint64_t hash_of_category(std::string_view text) {
  constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;
  const auto word = [&]<class Word>(Word value, size_t at) {
    std::memcpy(&value, text.data() + at, sizeof(value));
    return uint64_t{value};
  };
  const size_t size = text.size();
  uint64_t hash = size;
  if (size >= 4) {
    for (size_t at = 0; at + 4 < size; at += 4) hash = (hash ^ word(uint32_t{}, at)) * kOdd;
    hash ^= word(uint32_t{}, size - 4);
  } else if (size > 0) {
    hash |=
        word(uint8_t{}, 0) << 8 | word(uint8_t{}, size / 2) << 16 | word(uint8_t{}, size - 1) << 24;
  }
  return hash * kOdd;
}

// A hash table in place of the operator's binary search, whose branches cannot be predicted.
class TextLookupKernel final : public Kernel {
 public:
  TextLookupKernel(std::span<const std::string_view> keys, bool required)
      : keys_(keys),
        required_(required),
        slots_(std::bit_ceil(8 * keys.size() + 2), static_cast<int32_t>(keys.size())),
        shift_(64 - std::countr_zero(slots_.size())) {
    for (int32_t key = 0; key < std::ssize(keys); ++key) slots_[slot_of(keys[key])] = key;
  }

  void run(const KernelCall& call) const override {
    const auto texts = call.inputs[0].values<std::string_view>();
    const auto positions = call.outputs[0].values<int64_t>();
    for (int64_t at = 0; at < std::ssize(texts); ++at) {
      positions[at] = slots_[slot_of(texts[at])];
      if (required_ && positions[at] == std::ssize(keys_)) {
        call.reject(0, at);
        positions[at] = 0;
      }
    }
  }

  std::string name() const override { return "hashed look-up"; }
  int64_t packed_bytes() const override { return std::span(slots_).size_bytes(); }

 private:
  // The slot that holds the text's position, or else a free one, which holds the number of keys.
  size_t slot_of(std::string_view text) const {
    size_t slot = hash_of_category(text) >> shift_;
    while (slots_[slot] != std::ssize(keys_) && keys_[slots_[slot]] != text)
      slot = (slot + 1) & (slots_.size() - 1);
    return slot;
  }

  std::span<const std::string_view> keys_;
  bool required_;
  std::vector<int32_t> slots_;
  int shift_;
};

}  // namespace

std::unique_ptr<Kernel> make_text_lookup_kernel(const Graph& graph, const Node& node, Isa /*isa*/) {
  const Tensor& keys = *graph.constant(node.inputs[1]);
  if (keys.dtype() != DType::String) return nullptr;
  return std::make_unique<TextLookupKernel>(keys.values<std::string_view>(),
                                            node.get<int64_t>("required") != 0);
}

}  // namespace tael::cpu
