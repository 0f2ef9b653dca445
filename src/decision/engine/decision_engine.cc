#include "decision/engine/decision_engine.h"

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"
#include "decision/engine/steps.h"

namespace tael::decision {

DecisionEngine::DecisionEngine(StoreOptions options, std::shared_ptr<const Backend> backend)
    : backend_(std::move(backend)), stores_(std::move(options), true) {
  if (DecisionLog* log = stores_.log()) {
    shadows_ = std::make_unique<Shadows>(stores_.store(), *log, stores_.vault(), stores_.redis());
  }
}

DecisionEngine::~DecisionEngine() {
  stores_.sources().stop();
  if (shadows_ != nullptr) shadows_->finish();
}

void DecisionEngine::require_unused_name(const std::string& name, const std::string& folder) const {
  const std::lock_guard lock(mutex_);
  if (const auto rival = deployments_.find(name); rival != deployments_.end()) {
    fail(ErrorCode::InvalidArgument, "{} and {} are both named '{}'", rival->second->folder, folder,
         name);
  }
}

DecisionEngine::DeploymentPtr DecisionEngine::open(const std::string& folder) {
  const auto version =
      std::make_shared<Version>(load_decision(folder, {backend_}), stores_.vault());
  require_unused_name(version->decision().name, folder);
  return put({.folder = version->decision().files.root(), .live = version}, false);
}

DecisionEngine::DeploymentPtr DecisionEngine::find(std::string_view name) const {
  const std::lock_guard lock(mutex_);
  const auto found = deployments_.find(name);
  if (found == deployments_.end())
    fail(ErrorCode::NotFound, "there is no decision {}", in_quotes(name));
  return found->second;
}

std::vector<DecisionEngine::DeploymentPtr> DecisionEngine::deployments() const {
  const std::lock_guard lock(mutex_);
  std::vector<DeploymentPtr> all;
  for (const auto& [name, deployment] : deployments_) all.push_back(deployment);
  return all;
}

DecisionEngine::IntakePtr DecisionEngine::intake_of(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  const auto found = intakes_.find(name);
  return found != intakes_.end() ? found->second : std::make_shared<Intake>();
}

void DecisionEngine::settle_id(const Intake& intake, Operation& operation) {
  if (!operation.former_event_key.empty() && wall_time() < intake.former_ids_until)
    stores_.store().settle_id(operation);
}

std::vector<Operation> DecisionEngine::operations_for_event(
    const std::string& name, const Request& request, const RequestBody& body,
    std::vector<IntakePtr>& intakes, std::vector<std::string>& too_late_for) {
  const std::vector<DeploymentPtr> all = deployments();
  const auto is_known = [&](std::string_view field) {
    return std::ranges::any_of(all,
                               [&](const auto& each) { return each->knows_field(&name, field); });
  };
  const int64_t arrival = stores_.note_arrival();
  std::vector<Operation> operations;
  Frame frame;
  for (const DeploymentPtr& deployment : all) {
    const ListsAsOf lists(deployment->lists->edits(), deployment->lists->now());
    std::optional<Operation> operation;
    const Version* first = nullptr;
    const Intake& intake = *intakes.emplace_back(intake_of(deployment->name()));
    for (const Deployment::VersionPtr& version : intake.versions) {
      const std::optional<int32_t> event_type = version->find_event_type(name);
      if (!event_type) continue;
      const auto add = [&] {
        version->read_event(*event_type, *body.inputs, arrival, is_known, frame);
        if (!operation) {
          admit_tenant(*version, request.tenant);
          operation = version->start_operation(*event_type, body, request.tenant);
          operation->time = frame.time;
          operation->arrival = arrival;
          settle_id(intake, *operation);
          if (stores_.log() != nullptr)
            attach_event_record(*version, *event_type, frame, body.id, stores_.vault(), *operation);
        }
        version->add_event(*event_type, frame, *operation);
      };
      // The first version to know the event says what it must hold.
      if (first == nullptr) {
        first = version.get();
        add();
      } else if (!attempt(add).ok()) {
        version->note_missed(*event_type, *first, *operation);
      }
    }
    if (!operation) continue;
    for (const Window& window : deployment->live->decision().features.windows) {
      const auto access = std::ranges::find(
          operation->accesses, deployment->live->series_ids()[window.series], &KeyAccess::series);
      if (access != operation->accesses.end() && operation->time < window.fixed_start(arrival))
        too_late_for.push_back(window.name);
    }
    operations.push_back(std::move(*operation));
  }
  if (operations.empty())
    fail(ErrorCode::NotFound, "no decision has the event {}", in_quotes(name));
  return operations;
}

void DecisionEngine::add_event(const std::string& name, const Request& request, Replied replied) {
  std::string id;
  std::vector<Operation> operations;
  std::vector<IntakePtr> intakes;
  std::vector<std::string> too_late_for;
  const Status read = attempt([&] {
    const RequestBody body = request.read();
    id = body.id;
    operations = operations_for_event(name, request, body, intakes, too_late_for);
  });
  if (!read.ok()) return replied({read});
  const auto done = [id, intakes, too_late_for, replied = std::move(replied)](
                        const Status& status, const std::vector<Addition>& additions) {
    if (!status.ok()) return replied({status});
    if (std::ranges::count(additions, Addition::Conflict) > 0) return replied({id_conflict()});
    Reply reply;
    JsonWriter json(reply.answer);
    json.begin_object().member("id", id);
    const bool is_added = std::ranges::count(additions, Addition::Added) > 0;
    json.member("added", is_added);
    if (is_added && !too_late_for.empty())
      json.key("too_late_for").array(reply.too_late_for = too_late_for);
    json.end_object();
    replied(std::move(reply));
  };
  stores_.store().add_events(std::move(operations), false, done);
}

}  // namespace tael::decision
