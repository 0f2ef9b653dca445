#pragma once

#include <string>

#include "serving/config/plan.h"
#include "serving/request.h"

namespace tael::serving {

// Files are read from `folder`/warmup.
void fill_from_warmup(const Warmup& warmup, const Signature& signature, const std::string& folder,
                      Request& request);

// Zeros, and extents that may vary are 1, but for the batch. An input of varying length holds ones:
// it may be a mask, and what is masked costs nothing.
void fill_with_blanks(const Signature& signature, int64_t rows, Request& request);

}  // namespace tael::serving
