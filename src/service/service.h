#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string_view>

#include "service/access.h"
#include "service/decision_options.h"
#include "service/queue_depth.h"
#include "service/shared_memory.h"
#include "serving/repository/repository.h"
#include "serving/tenant_accounts.h"
#include "telemetry/tracer.h"

// The service is what a server does, apart from how it is asked. A protocol in src/server turns
// bytes into plain values: Credentials to authorize, a Caller, and an InferCall or a decision's
// request. The service checks rights and quotas, hands the work to a model or a decision, and keeps
// the accounts, metrics and traces. It sees no header, socket or protobuf message, so a new
// protocol gets all of that without changing it.

namespace tael::service {

class DecisionService;
class KafkaIntake;

struct ServiceOptions {
  serving::RepositoryOptions repository;
  DecisionOptions decisions;
  Access access;
  int64_t max_tensor_bytes = int64_t{512} << 20;  // Of all the inputs of a request.
  TraceOptions tracing;
  bool strict_readiness = true;  // Ready only while no model has failed to load.
};

// All that the protocols serve. Safe to share among threads.
struct Service {
  // Returns when the start-up models are ready.
  Service(ServiceOptions options, const BackendFactory& backends);
  ~Service();

  // Throws NotFound if the server has none.
  DecisionService& require_decisions() const;

  // An empty version means the highest. Throws as Catalog::find does.
  std::shared_ptr<serving::Model> find_model(std::string_view name, std::string_view version) const;

  // False once only a new process can help, as after the loss of a GPU.
  bool is_live() const;
  bool is_ready() const;
  bool is_ready(std::string_view model, std::string_view version) const;

  // Says that it is no longer ready, and lets no batch wait.
  void begin_draining();

  const Access access;
  const int64_t max_tensor_bytes;
  const bool strict_readiness;
  QueueDepth queue_depth;
  serving::TenantAccounts accounts;
  SharedMemory shared_memory;
  Tracer tracer;
  serving::Repository repository;
  std::unique_ptr<DecisionService> decisions;  // Null if it was given no decision folder.
  std::unique_ptr<KafkaIntake> kafka;          // Null if it takes nothing from Kafka.
  std::function<int64_t()> count_connections = [] { return 0; };
  std::atomic<bool> draining = false;
};

}  // namespace tael::service
