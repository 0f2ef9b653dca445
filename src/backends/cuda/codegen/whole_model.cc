// A kernel that holds the whole model, and is launched for each call.

#include <algorithm>

#include "backends/cuda/codegen/routines.h"
#include "backends/cuda/codegen/source_text.h"
#include "backends/cuda/codegen/whole_model_body.h"
#include "backends/cuda/kernels/protocol.h"
#include "base/arithmetic.h"

namespace tael::cuda {
namespace {

// A lone block reads one row up to this size from a fixed place, together with a request in pinned
// memory. That is quicker than setting the kernel's argument.
constexpr int64_t kMostStagedBytes = 8 << 10;
constexpr int64_t kMostSharedBytesForManyRows = 110 << 10;

// Something that the block brings from host memory.
struct Fetch {
  std::string place;
  DType dtype;
  int64_t bytes;
  std::string source;  // As arguments: where the whole is, the tile, and all its bytes.

  bool is_in_units() const { return bytes % gpu::kTransferUnit == 0; }
};

std::vector<Fetch> list_fetches(KernelWriter& writer, bool reads_staging) {
  const Graph& graph = writer.graph();
  const auto all_of = [&](const Argument& from, int64_t bytes) {
    return fmt::format("{}, 0, {}", writer.argument(from, "const void", "pinned"), bytes);
  };
  const auto tile_of = [](int transfer) {
    return fmt::format("reinterpret_cast<const void*>(request[{}]), tile, request[{}]",
                       transfer + gpu::kSourceWord, transfer + gpu::kBytesWord);
  };

  std::vector<Fetch> fetches;
  if (reads_staging) {
    fetches.push_back({writer.header(), DType::U64, gpu::kTransferUnit,
                       all_of({Argument::Kind::PinnedRequest}, gpu::kTransferUnit)});
  }
  for (int index = 0; index < std::ssize(graph.inputs); ++index) {
    const TensorType& type = graph.type(graph.inputs[index].value);
    const int64_t bytes = byte_size(type.dtype, evaluate(type.dims, writer.setting().symbols));
    fetches.push_back({writer.dense(graph.inputs[index].value), type.dtype, bytes,
                       reads_staging ? all_of({Argument::Kind::Staging, index}, bytes)
                                     : tile_of(gpu::transfer_word(1, index))});
  }
  return fetches;
}

void receive_in_bulk(WholeModelBody& body, std::span<const Fetch> fetches) {
  body.line("HostCopies inputs({});", body.writer().hold(gpu::kExchangeBytes));
  body.line("announce_start();\nawait_cluster_start();");
  for (const Fetch& fetch : fetches)
    body.line("inputs.start({}, {}, {});", fetch.place, fetch.bytes, fetch.source);
  body.preload();
  body.prepare_from(0);
  body.line("inputs.await();");
}

void receive_by_threads(WholeModelBody& body, std::span<const Fetch> fetches) {
  body.line("announce_start();");
  for (size_t index = 0; const Fetch& fetch : fetches) {
    body.line("const InputTile<{}, {}> input{}({});",
              fetch.is_in_units() ? "uint4" : type_text(fetch.dtype),
              fetch.bytes / (fetch.is_in_units() ? gpu::kTransferUnit : element_size(fetch.dtype)),
              index++, fetch.source);
  }
  body.preload();
  body.prepare_from(0);
  for (size_t index = 0; const Fetch& fetch : fetches)
    body.line("input{}.place({});", index++, fetch.place);
  body.line("await_cluster_start();");
}

void receive_tile(WholeModelBody& body, bool is_one_wave) {
  KernelWriter& writer = body.writer();
  const bool reads_staging = body.routine().reads_staging;
  body.line("const Index tile = blockIdx.x / kClusterSize;");
  body.line("const Index first_row = tile * {};", body.routine().tile_rows);
  if (reads_staging) {
    body.line("const Word* const request = {};\nconstexpr Index all_rows = 1;", writer.header());
  } else {
    body.line("const Word* const request = {};", writer.request());
    body.line(
        "const Index all_rows = request[kFirstSymbolWord];\nif (first_row >= all_rows) return;");
  }
  body.clear_faults();
  // With many blocks, the threads' own loads are quicker. On sm_12x, a bulk copy of this form is
  // not an instruction but a slow call into the driver.
  const int architecture = writer.setting().target.architecture;
  const std::vector<Fetch> fetches = list_fetches(writer, reads_staging);
  if (architecture >= 90 && architecture / 10 != 12 && is_one_wave &&
      std::ranges::all_of(fetches, &Fetch::is_in_units))
    receive_in_bulk(body, fetches);
  else
    receive_by_threads(body, fetches);
}

void answer_tile(WholeModelBody& body) {
  const auto send = [&](const WholeModelBody::Answer& answer) {
    body.line(
        "send_elements(whole_cluster(), rows * {0}, {1}, {2}, first_row * {0}, request[kTagWord]);",
        answer.row_elements, answer.reader, answer.words);
  };
  body.line("const Index rows = min(all_rows - first_row, Index{{{}}});", body.routine().tile_rows);
  for (int64_t index = 0; index < std::ssize(body.writer().graph().outputs); ++index)
    send(body.answer_of(index));
  if (const auto faults = body.answer_of_faults()) send(*faults);
}

}  // namespace

std::optional<Routine> write_whole_model(const Schedule& schedule, const Target& target,
                                         int64_t rows, int64_t tile_rows) {
  if (!can_be_one_kernel(schedule)) return std::nullopt;
  const int cluster_size = choose_cluster_size(schedule, target, ceil_div(rows, tile_rows));
  const int64_t most_bytes = tile_rows > 1 ? kMostSharedBytesForManyRows : target.shared_bytes;
  const std::array symbols{tile_rows};
  // A block may store to another that is a step behind, so in a cluster no space is reused.
  const Storage storage = schedule.place(symbols, gpu::kTransferUnit, cluster_size == 1);
  if (storage.bytes > most_bytes) return std::nullopt;

  const int64_t blocks = ceil_div(rows, tile_rows) * cluster_size;
  const bool is_one_wave = blocks <= target.multiprocessors;
  WholeModelBody body(
      {schedule, target, storage, symbols, cluster_size, is_one_wave ? kWeightRegisters : 0},
      "whole model");
  if (!body.has_all_steps()) return std::nullopt;
  body.routine().reads_staging =
      rows == 1 && blocks == 1 && input_bytes(schedule.graph(), kOneRow) <= kMostStagedBytes;
  receive_tile(body, is_one_wave);
  for (size_t step = 0; step < body.step_count(); ++step) body.compute(step);
  answer_tile(body);
  return body.finish(blocks, most_bytes);
}

}  // namespace tael::cuda
