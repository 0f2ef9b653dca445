// Every model format, told apart as the loader does.

#include "fuzz/run_graph.h"
#include "fuzz/targets.h"
#include "loader/loader.h"

namespace tael::test {

void fuzz_model(std::string_view bytes) {
  run_graph(load_graph(Buffer::copy_of(std::as_bytes(std::span(bytes)))));
}

}  // namespace tael::test
