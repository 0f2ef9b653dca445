#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/device.h"
#include "engine/row_fault.h"
#include "ir/graph.h"

namespace tael {

class Profile;
struct Peaks;

// One call, already checked. All memory is the host's, and dense.
struct Call {
  Symbols
      symbols;  // symbols[kBatchSymbol] is at least 1, and is 1 unless the graph has a RowLayout.
  std::span<const void* const> inputs;
  std::span<void* const> outputs;
  std::span<RowFault>
      faults;  // kNoFault on entry: one for each row, or with no RowLayout one in all.
  Profile* profile = nullptr;  // See engine/profile.h. Only for a context with one thread.
};

// What one caller needs to run a program: scratch memory, threads, streams. One thread at a time.
class Context {
 public:
  virtual ~Context() = default;

  // Returns when the outputs are written. Allocates nothing once it has seen a call as large.
  virtual void run(const Call& call) = 0;

  // Does now what a first call with up to these symbols would: allocating, capturing, loading.
  virtual void reserve(Symbols /*symbols*/) {}
};

// A step of a program, for `inspect`.
struct StepInfo {
  std::string name;
  std::vector<std::string> layers;  // The kinds of source layer that were fused into it.
  TensorType output;
  std::string kernel;
  bool is_tuned = true;  // False where the operator's plain definition runs, for want of a kernel.
};

struct MemoryUse {
  int64_t weight_bytes = 0;   // Constants, as the backend holds them.
  int64_t scratch_bytes = 0;  // For each context, with one thread.
};

// Something that a backend can do in several ways with the same bits, such as a product of one
// shape.
struct Question {
  std::string name;
  std::vector<std::string> answers;  // The first is the one in use.
};

// Where the rows that were looked up came from, for tables that a GPU holds only in part.
struct TableReads {
  int64_t from_device = 0;
  int64_t from_host = 0;
};

// A graph made ready for one device: packed weights and chosen kernels. Safe to share among
// threads.
class Program {
 public:
  virtual ~Program() = default;

  // The context must not outlive the program. `threads` counts the caller's.
  virtual std::unique_ptr<Context> make_context(int threads) const = 0;

  virtual std::vector<StepInfo> steps() const = 0;
  virtual MemoryUse memory_use(Symbols symbols) const = 0;

  // What Graph::tuning can settle for a call with these symbols, if all its tokens are real.
  virtual std::vector<Question> questions(Symbols /*symbols*/) const { return {}; }
  // Over all calls so far.
  virtual TableReads table_reads() const { return {}; }

  // Takes about a second. Throws Unsupported for a backend that cannot time its steps.
  virtual Peaks measure_peaks() const;

  // Host memory that the device reads and writes fastest: pinned, for a GPU. Calls take any other
  // too.
  virtual Buffer allocate_host(size_t bytes) const { return Buffer::allocate(bytes); }
};

class Backend {
 public:
  virtual ~Backend() = default;

  // Never Auto.
  virtual Device device() const = 0;
  // "cpu (AVX-512)", "cuda:0 (NVIDIA H100 80GB HBM3)".
  virtual std::string description() const = 0;
  // The model of processor, which is what timings hold for.
  virtual std::string hardware() const { return description(); }

  // Takes a canonical graph with separate outputs, and computes all of them with the bits that the
  // operators' own `evaluate` gives, NaN payloads aside. Throws Unsupported, naming the nodes, for
  // what it cannot run. The program may outlive the backend.
  virtual std::unique_ptr<Program> compile(Graph graph) const = 0;
};

// How layers below `api` get a backend without naming one. Throws Unavailable, saying what is
// missing.
using BackendFactory = std::function<std::shared_ptr<const Backend>(const Device&)>;

}  // namespace tael
