#include "compiler/memory_plan.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "compiler/uses.h"
#include "ops/movement.h"

namespace tael {
namespace {

using Region = Place::Region;

// The space of one value and its reshapes, from the node that writes it to the last that reads it.
struct Block {
  int64_t bytes = 0;
  int first_node = 0;
  int last_node = 0;
  Place place;
};

// Largest first, each at the lowest offset that is free for its whole life. Returns the total.
int64_t assign_offsets(std::vector<Block*> blocks) {
  std::ranges::stable_sort(blocks, std::greater{}, &Block::bytes);
  std::vector<const Block*> by_offset;
  int64_t total = 0;
  for (Block* block : blocks) {
    int64_t& offset = block->place.index;
    for (const Block* other : by_offset) {
      if (other->last_node < block->first_node || block->last_node < other->first_node) continue;
      if (other->place.index - offset >= block->bytes) break;
      offset = std::max(offset, other->place.index + other->bytes);
    }
    total = std::max(total, checked_add(offset, block->bytes));
    by_offset.insert(
        std::ranges::upper_bound(by_offset, offset, {},
                                 [](const Block* other) { return other->place.index; }),
        block);
  }
  return total;
}

}  // namespace

void separate_outputs(Graph& graph) {
  const Uses uses(graph);
  std::vector<bool> taken(graph.values.size());
  for (Output& output : graph.outputs) {
    const ValueId value = output.value;
    if (taken[value] || uses.producer(value) == Uses::kNone)
      output.value = add_reshape(graph, value, graph.type(value).dims);
    taken[value] = true;
  }
}

MemoryPlan plan_memory(const Graph& graph, Symbols symbols, int64_t alignment, int lasting_nodes) {
  // Both by value id. A reshape's block is its input's.
  std::vector<Block> blocks(graph.values.size());
  std::vector<Block*> block_of(graph.values.size());
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    block_of[id] = &blocks[id];
    if (graph.constant(id) != nullptr) blocks[id].place = {Region::Constant, id};
  }
  for (int64_t index = 0; index < std::ssize(graph.inputs); ++index)
    blocks[graph.inputs[index].value].place = {Region::Input, index};
  for (int64_t index = 0; index < std::ssize(graph.outputs); ++index)
    blocks[graph.outputs[index].value].place = {Region::Output, index};

  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const Node& node = graph.nodes[index];
    for (const ValueId input : node.inputs) block_of[input]->last_node = index;
    for (const ValueId output : node.outputs) {
      Block& block = blocks[output];
      const bool is_output = block.place.region == Region::Output;
      if (node.op == kReshape.name || node.op == kAlias) {
        Block* source = block_of[node.inputs[0]];
        if (is_output && source->place.region == Region::Arena) source->place = block.place;
        if (!is_output) block_of[output] = source;
      } else if (!is_output) {
        const TensorType& type = graph.type(output);
        const int64_t bytes =
            checked_add(byte_size(type.dtype, evaluate(type.dims, symbols)), alignment - 1);
        block = {bytes - bytes % alignment, index, index, {Region::Arena, 0}};
      }
    }
  }

  MemoryPlan plan;
  std::vector<Block*> in_arena;
  for (Block& block : blocks) {
    if (block.place.region != Region::Arena) continue;
    if (block.first_node < lasting_nodes && block.last_node >= lasting_nodes)
      block.last_node = static_cast<int>(graph.nodes.size());
    in_arena.push_back(&block);
    plan.unshared_bytes = checked_add(plan.unshared_bytes, block.bytes);
  }
  plan.arena_bytes = assign_offsets(std::move(in_arena));
  for (const Block* block : block_of) plan.places.push_back(block->place);
  return plan;
}

}  // namespace tael
