#pragma once

#include <string_view>

#include <nanobind/nanobind.h>

namespace tael::python {

// What json.loads would give for JSON that Tael wrote, in a fraction of its time.
nanobind::object objects_of_json(std::string_view text);

}  // namespace tael::python
