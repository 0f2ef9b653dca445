#include "api/saving.h"

#include <filesystem>

#include "backends/cpu/forest/forest_kernel.h"
#include "base/file.h"
#include "base/float_mode.h"
#include "engine/engine_file.h"

namespace tael {

void save_engine(Graph graph, const std::string& path) {
  const StandardFloatMode float_mode;
  cpu::pack_forests(graph);
  write_engine_file(graph, path);
}

void refuse_to_replace_other_files(const std::string& path) {
  std::error_code left_to_the_writer;
  if (!std::filesystem::is_regular_file(path, left_to_the_writer)) return;
  if (const Buffer file = map_file(path); file.size() > 0 && !is_engine_file(file))
    fail(ErrorCode::InvalidArgument, "{} is not an engine file, so it is not replaced", path);
}

}  // namespace tael
