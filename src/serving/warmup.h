#pragma once

#include <string>

#include "serving/config/plan.h"
#include "serving/request.h"

namespace tael::serving {

// Files are read from `folder`/warmup.
void fill_from_warmup(const Warmup& warmup, const Signature& signature, const std::string& folder,
                      Request& request);

// Extents that may vary are 1, but for the batch.
void fill_with_zeros(const Signature& signature, int64_t rows, Request& request);

}  // namespace tael::serving
