#pragma once

#include "decision/folder/shared_model.h"
#include "service/decision_options.h"

namespace tael::service {

// Puts decisions' large models behind the scheduler that served models have.
decision::ShareModel schedule_large_models(const DecisionOptions& options);

}  // namespace tael::service
