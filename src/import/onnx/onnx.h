#pragma once

#include <map>
#include <string>

#include "base/buffer.h"
#include "base/function_ref.h"
#include "import/options.h"
#include "ir/graph.h"

// An ONNX file has some two hundred kinds of operator, and the graph has few. So each layer of the
// file is *lowered*: written again in the graph's operators, by a function that its family's table
// names (operators.h). The builder works out shapes as it goes, so that what a model computes from
// its inputs' extents is settled at load. Control flow, sequences and masks' counts exist only
// here: the graph that leaves this folder is a straight line of nodes whose shapes follow from its
// inputs'.

namespace tael {

// Whether the bytes begin as an ONNX model does. The format has no signature, so try this last.
bool is_onnx(const Buffer& bytes);

// The default values that the file has for these of its inputs.
std::map<std::string, Tensor> read_onnx_defaults(const Buffer& bytes, const std::string& path,
                                                 const std::vector<std::string>& inputs);

// Lowers an ONNX or ONNX-ML model onto the graph's operators. External data is read from the folder
// of `path`. `rows_are_independent` proves that a graph computes each row alone; where it does, a
// batch size that the file fixes is set free.
Graph import_onnx(const Buffer& bytes, const std::string& path, const ImportOptions& options,
                  FunctionRef<bool(const Graph&)> rows_are_independent);

}  // namespace tael
