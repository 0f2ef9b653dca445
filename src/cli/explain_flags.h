#pragma once

#include <memory>
#include <string>

#include "cli/model_options.h"
#include "explain/explainer.h"
#include "table/options.h"

namespace tael::cli {

// The options that ask for attributions.
struct ExplainFlags {
  bool wanted = false;
  std::string reference;

  Options options(std::string help);

  // Null unless they are wanted. Prints the method on standard error. The reference group is read
  // as `table` says, but may lack the id and the label.
  std::shared_ptr<const Explainer> make(const Graph& graph, const ModelOptions& model,
                                        const std::string& output, TableOptions table) const;
};

}  // namespace tael::cli
