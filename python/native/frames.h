#pragma once

#include <nanobind/nanobind.h>

namespace tael::python {

// The functions by which tael._frames lends data frames to a job, takes its results, and follows
// its progress. Each extension has its own copy of the engine, and so binds its own.
void bind_frames(nanobind::module_& module);

}  // namespace tael::python
