#pragma once

#include <string>

#include "compress/compress.h"

namespace tael::compress {

// An HTML page for a model validator. `timed_on` says where and how the layers were timed.
std::string report_page(const Outcome& outcome, std::string_view model, std::string_view timed_on);

}  // namespace tael::compress
