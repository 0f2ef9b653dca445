#pragma once

#include <memory>

#include "explain/attributor.h"
#include "explain/explainer.h"
#include "explain/forest_model.h"

namespace tael {

std::unique_ptr<Attributor> make_tree_attributor(ForestModel model, const RowSchema& schema,
                                                 const ExplainOptions& options);

// For a forest in which each tree reads one field.
std::unique_ptr<Attributor> make_points_attributor(ForestModel model, const RowSchema& schema,
                                                   const ExplainOptions& options);

// For an engine whose outputs are a scorecard's score and the points of its reason codes.
std::unique_ptr<Attributor> make_reason_code_attributor(std::shared_ptr<const Engine> engine);

// For an engine with one output, and options with a reference group.
std::unique_ptr<Attributor> make_sampled_attributor(std::shared_ptr<const Engine> engine,
                                                    const RowSchema& schema,
                                                    const ExplainOptions& options);

// The same, where each of the output's `outputs` numbers is a sum of one term for each field.
std::unique_ptr<Attributor> make_additive_attributor(std::shared_ptr<const Engine> engine,
                                                     const RowSchema& schema,
                                                     const ExplainOptions& options,
                                                     int32_t outputs);

}  // namespace tael
