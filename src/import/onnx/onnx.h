#pragma once

#include <map>
#include <string>

#include "base/buffer.h"
#include "base/function_ref.h"
#include "import/options.h"
#include "ir/graph.h"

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
