#pragma once

#include <string>

#include "server/protocol/service.h"

namespace tael::server {

// In Prometheus's text format. docs/monitoring.md lists the series.
std::string render_metrics(Service& service);

}  // namespace tael::server
