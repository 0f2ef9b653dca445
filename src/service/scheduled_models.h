#pragma once

#include "decision/folder/shared_model.h"
#include "service/decision_options.h"
#include "serving/scheduler/tenancy.h"

namespace tael::service {

// Puts decisions' large models behind the scheduler that served models have. The tenancy must
// outlive them.
decision::ShareModel schedule_large_models(const serving::Tenancy& tenancy,
                                           const DecisionOptions& options);

}  // namespace tael::service
