#include "cli/gpu_flags.h"

#include "serving/config/model_config.h"

namespace tael::cli {

Options GpuFlags::options() {
  return {{"--table-memory", &table_memory_, "SIZE",
           "The most GPU memory for a model's embedding tables, such as 4GiB; their other rows are "
           "read from the host (default: no limit)"},
          {"--resident", &resident_, "",
           "Keep a small model running on the GPU, where it answers single rows sooner"}};
}

GpuOptions GpuFlags::settle() const {
  GpuOptions settled{.resident = resident_};
  if (table_memory_) {
    settled.table_bytes =
        at_place("--table-memory", [&] { return serving::parse_byte_count(*table_memory_); });
  }
  return settled;
}

}  // namespace tael::cli
