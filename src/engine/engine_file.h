#pragma once

#include <string>

#include "base/buffer.h"
#include "ir/graph.h"

// The engine file: a canonical graph with its weights. docs/reference/engine-file.md gives the
// format.

namespace tael {

bool is_engine_file(const Buffer& bytes);

// The same graph always gives the same bytes. The file appears whole or not at all.
void write_engine_file(const Graph& graph, const std::string& path);
// Those bytes, in memory.
std::string engine_file_bytes(const Graph& graph);

// Checks every byte against the checksums, and every node as an importer's would be. The weights
// are views of `bytes`, not copies.
Graph read_engine_file(const Buffer& bytes);

}  // namespace tael
