#pragma once

#include <span>
#include <string>
#include <string_view>

#include "decision/features/subgraph.h"

namespace tael {

// Writes NAME.nodes.npy and NAME.mask.npy in the folder, with a row for each sample. The tensors
// are made one at a time, as together they may be larger than memory.
void write_subgraph_files(const decision::Subgraph& subgraph,
                          std::span<const std::string_view> samples, const std::string& folder);

}  // namespace tael
