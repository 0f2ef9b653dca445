#pragma once

#include "tael/model.h"
#include "tael/stream.h"

// The C API's options: "name=value" texts, ended by null. Each throws InvalidArgument.

namespace tael {

LoadOptions parse_load_options(const char* const* texts);
StreamOptions parse_stream_options(const char* const* texts);

}  // namespace tael
