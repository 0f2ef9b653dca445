#pragma once

#include <string>

#include "import/options.h"
#include "ir/graph.h"

// Every way into Tael loads a model here. A file's content, never its name, picks the importer. The
// importer gives a graph in which nothing of its format is left, and the canonical passes then put
// that in the one form that backends and engine files take.

namespace tael {

// Reads a model file or an engine file, told apart by content, or an MLflow model's folder, as a
// canonical graph. Every error names the file.
Graph load_graph(const std::string& path, const ImportOptions& options = {});

// The same from memory, which must not change while the graph lives. A model that is made of
// several files is refused.
Graph load_graph(const Buffer& bytes, const ImportOptions& options = {});

// Makes the canonical graph from one that was built without a file, as from a fitted Python object.
void finish_import(Graph& graph);

}  // namespace tael
