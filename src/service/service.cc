#include "service/service.h"

#include "base/error.h"
#include "engine/device_loss.h"
#include "net/headers.h"
#include "service/decision_service.h"
#include "service/kafka_intake.h"
#include "telemetry/log.h"

namespace tael::service {

Service::Service(ServiceOptions options, const BackendFactory& backends)
    : access(std::move(options.access)),
      max_tensor_bytes(options.max_tensor_bytes),
      strict_readiness(options.strict_readiness),
      accounts(access.tenancy),
      tracer(options.tracing),
      repository(std::move(options.repository), backends, access.tenancy) {
  on_device_loss([](const std::string& reason) {
    log(LogLevel::Error, "failing the liveness check", {{"error", reason}});
  });
  if (options.decisions.stores == nullptr) return;
  decisions = std::make_unique<DecisionService>(options.decisions, backends, *this);
  if (options.decisions.intake.is_used())
    kafka = std::make_unique<KafkaIntake>(options.decisions.kafka, options.decisions.intake, access,
                                          *decisions);
}

Service::~Service() = default;

std::shared_ptr<serving::Model> Service::find_model(std::string_view name,
                                                    std::string_view version) const {
  const std::optional<int64_t> number = net::parse_count(version);
  if (!number && !version.empty() && version != "-1")
    fail(ErrorCode::InvalidArgument, "a model's version is a whole number, not '{}'", version);
  return repository.catalog().find(name, number);
}

DecisionService& Service::require_decisions() const {
  if (decisions == nullptr) fail(ErrorCode::NotFound, "this server was given no decision folder");
  return *decisions;
}

bool Service::is_live() const { return !device_loss(); }

bool Service::is_ready() const {
  return is_live() && !draining && (decisions == nullptr || decisions->is_ready()) &&
         (!strict_readiness || repository.catalog().all_ready());
}

bool Service::is_ready(std::string_view model, std::string_view version) const {
  bool can_answer = false;
  attempt([&] { can_answer = find_model(model, version)->readiness().ok(); });
  return can_answer && !draining;
}

void Service::begin_draining() {
  draining = true;
  for (const auto& model : repository.catalog().models()) model->hurry();
}

}  // namespace tael::service
