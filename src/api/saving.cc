#include "api/saving.h"

#include "backends/cpu/forest/forest_kernel.h"
#include "base/float_mode.h"
#include "engine/engine_file.h"

namespace tael {

void save_engine(Graph graph, const std::string& path) {
  const StandardFloatMode float_mode;
  cpu::pack_forests(graph);
  write_engine_file(graph, path);
}

}  // namespace tael
