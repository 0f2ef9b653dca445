#pragma once

#include <string>
#include <vector>

#include "ir/tensor.h"
#include "table/options.h"
#include "table/row_schema.h"

namespace tael {

// All the rows of a small table, as a tensor for each of a model's inputs. Throws for a bad row;
// errors name the place but not the file.
std::vector<Tensor> read_whole_table(const std::string& path, const RowSchema& schema,
                                     const TableOptions& options);

}  // namespace tael
