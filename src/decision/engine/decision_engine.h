#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "decision/engine/deployment.h"
#include "decision/engine/live_lists.h"
#include "decision/engine/shadows.h"
#include "decision/engine/stores.h"

// The decision engine takes a request through all the layers below it: it reads the inputs, makes
// the look-ups, begins a transaction in the store for the id and the windows, runs the evaluator,
// and answers once the record is in the log. decision_call.cc follows one request along that way.
// The engine also holds the versions of each decision that are in service, and changes them without
// losing a request or an event (publishing.cc).

namespace tael::decision {

// The views last until the call that takes it returns.
struct Request {
  std::string_view body;
  std::string_view tenant = "default";
  std::string_view trace_id;

  std::optional<TimePoint> received;  // If it has waited since.
  TimePoint deadline = kNever;        // The caller's own, beside the folder's and the body's.
  bool is_turned_away = false;        // There is no room for it, so it takes the overload's path.

  const RequestBody* typed = nullptr;  // In place of `body`, from a caller that has no JSON.
  // Runs the rest of a decision that has waited for a source, on some thread that may be kept busy.
  // Without it, the calling thread waits for the source.
  std::function<void(std::function<void()> rest)> resume;

  RequestBody read() const { return typed != nullptr ? *typed : RequestBody::parse(body); }
};

struct Reply {
  // The end of each stage. One that was passed over ends when the one before did.
  enum Step : uint8_t { Began, Inputs, Lookups, Windows, Models, Rules, Reasons, Recorded, kSteps };

  Status status;
  std::string answer;
  // It was refused for a value that is invalid or stale, which no store's recovery will mend.
  bool has_bad_feature = false;

  // These are for metrics, and are empty for a refusal or a repeat.
  std::string version;
  std::string outcome;
  std::optional<Remedy::Kind> remedy;
  std::optional<Cause> cause;  // A refusal may have one.
  // The features that fell short.
  std::vector<std::pair<std::string, Flaw>> notes;
  std::shared_ptr<const Decision> decision;
  std::vector<int32_t> fired;             // Its rules.
  std::vector<double> scores;             // By its models. NaN for one that gave none.
  std::vector<std::string> too_late_for;  // Of an event: the windows that have passed it by.

  std::array<TimePoint, kSteps> times;
  TimePoint deadline = kNever;
};

struct DryRun {
  std::string version;  // The first digits of one in service. Empty for the one that would answer.
  bool gives_record = false;  // In place of the answer, so that it shows features and rules too.
  bool says_so = true;        // With the member "dry_run".
};

// Where requests become recorded answers, for the command line, the server and Python alike. Safe
// to share among threads.
class DecisionEngine {
 public:
  using Replied = std::function<void(Reply reply)>;
  using DeploymentPtr = std::shared_ptr<const Deployment>;

  DecisionEngine(StoreOptions options, std::shared_ptr<const Backend> backend);
  // Waits for every reply.
  ~DecisionEngine();

  // Puts what the folder holds into service.
  DeploymentPtr open(const std::string& folder);
  // Puts these versions into service, in place of those that their decision had. Unless it is
  // `kept`, the state folder does not remember it. If it throws, nothing has changed. A server does
  // this through a Deployer.
  DeploymentPtr put(Deployment deployment, bool kept);
  // Throws InvalidArgument if put() would refuse these versions, as this process is set up.
  void check_fitness(const Deployment& deployment);
  // Likewise, if a folder's decision would have the name of one that is in service.
  void require_unused_name(const std::string& name, const std::string& folder) const;

  // Throws NotFound.
  DeploymentPtr find(std::string_view name) const;
  std::vector<DeploymentPtr> deployments() const;

  // Fills a shared store again from the log, if it has lost everything. A process that runs for
  // long calls this every second or so.
  void watch_shared_store();

  // Does all but the sync, and what `resume` takes, on this thread. It calls `replied` once, on any
  // thread, perhaps before it returns, and never throws. `replied` must not call the decision
  // engine.
  void decide(const DeploymentPtr& deployment, const Request& request, Replied replied);
  // Waits for the reply.
  Reply decide(const DeploymentPtr& deployment, const Request& request);

  // Decides on this thread, and changes nothing: see dry_run.cc. Throws for a request that is
  // wrong.
  Reply dry_run(const Deployment& deployment, const Request& request, const DryRun& options);

  // Gives an event to every decision that has one of this name. Otherwise as decide().
  void add_event(const std::string& name, const Request& request, Replied replied);

  Stores& stores() { return stores_; }
  const std::shared_ptr<const Backend>& backend() const { return backend_; }
  // Null with no state folder.
  const Shadows* shadows() const { return shadows_.get(); }

 private:
  class DecisionCall;
  struct Pending;
  void carry_on(const std::shared_ptr<Pending>& pending, const Request& request);

  // What a decision's requests and events must do now, whichever deployment they began with. Each
  // holds this until it is answered, so whoever replaces it can wait for those that are under way.
  struct Intake {
    std::vector<Deployment::VersionPtr> versions;  // Whose windows are fed. The live one is first.
    int64_t former_ids_until = INT64_MIN;          // Some may be held from before they were shared.
  };
  using IntakePtr = std::shared_ptr<const Intake>;

  void prepare(const std::string& name, std::span<const Deployment::VersionPtr> serving,
               std::span<const Deployment::VersionPtr> coming);
  void list_in_service(const std::string& name, std::span<const Deployment::VersionPtr> versions);
  int64_t settle_id_sharing(const Deployment& deployment);
  IntakePtr intake_of(const std::string& name) const;
  void replace_intake(const std::string& name, Intake intake);

  // Throws InvalidArgument for a second tenant, if the version has windows and does not say whose.
  // Only one that `claims` can become the first.
  void admit_tenant(const Version& version, std::string_view tenant, bool claims = true);
  void settle_id(const Intake& intake, Operation& operation);
  std::vector<Operation> operations_for_event(const std::string& name, const Request& request,
                                              const RequestBody& body,
                                              std::vector<IntakePtr>& intakes,
                                              std::vector<std::string>& too_late_for);

  std::shared_ptr<const Backend> backend_;
  std::unique_ptr<Shadows> shadows_;  // Before the stores, whose last replies may offer it a case.
  Stores stores_;

  std::mutex change_mutex_;
  bool needs_refilling_ = false;
  mutable std::mutex mutex_;
  std::map<std::string, DeploymentPtr, std::less<>> deployments_;
  std::map<std::string, IntakePtr> intakes_;

  std::mutex tenants_mutex_;
  std::map<std::string, std::string> only_tenants_;  // By decision.
};

}  // namespace tael::decision
