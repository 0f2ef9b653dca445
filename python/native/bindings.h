#pragma once

#include <nanobind/nanobind.h>

// Each adds its part to the module. python/tael/_native.pyi declares what they add.

namespace tael::python {

void bind_graph_builder(nanobind::module_& module);
void bind_model(nanobind::module_& module);
void bind_model_jobs(nanobind::module_& module);
void bind_stream(nanobind::module_& module);

}  // namespace tael::python
