#pragma once

#include "service/service.h"
#include "telemetry/exposition.h"

namespace tael::service {

// Adds every series that docs/guides/monitoring.md lists.
void expose_metrics(Service& service, Exposition& out);

}  // namespace tael::service
