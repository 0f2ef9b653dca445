#pragma once

#include <string>

#include "service/service.h"

namespace tael::service {

// In Prometheus's text format. docs/guides/monitoring.md lists the series.
std::string render_metrics(Service& service);

}  // namespace tael::service
