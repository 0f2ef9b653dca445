#include "decision/engine/fleet.h"

#include <algorithm>
#include <array>
#include <thread>

#include <unistd.h>

#include "base/error.h"
#include "base/hex.h"
#include "decision/engine/deployment_note.h"

namespace tael::decision {
namespace {

using namespace std::chrono_literals;

// For every replica to load a version and build its windows.
constexpr auto kLongestPreparation = 10min;

std::string new_replica_name() {
  std::array<char, 256> machine{};
  gethostname(machine.data(), machine.size() - 1);
  return fmt::format("{}-{}", machine.data(), to_hex(random_bytes(4)));
}

}  // namespace

Fleet::Fleet(DecisionEngine& engine, VersionLoader& loader)
    : engine_(engine),
      loader_(loader),
      store_(*engine.stores().redis()),
      replica_(new_replica_name()) {}

// If Redis is away, the reports lapse by themselves.
Fleet::~Fleet() {
  attempt([&] {
    for (const auto& [name, progress] : progress_) store_.report(name, replica_, "");
  });
}

Fleet::Progress Fleet::progress_of(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  const auto found = progress_.find(name);
  return found != progress_.end() ? found->second : Progress();
}

void Fleet::update(const std::string& name, FunctionRef<void(Progress&)> change) {
  const std::lock_guard lock(mutex_);
  change(progress_[name]);
}

bool Fleet::is_behind() const {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(progress_, [](const auto& each) { return each.second.is_behind; });
}

std::optional<std::string> Fleet::starting_note(const std::string& name,
                                                const std::optional<std::string>& own) {
  std::string shared = store_.standing(name).deployment;
  if (shared.empty() || (own && NoteHeading(*own).is_ahead_of(NoteHeading(shared)))) return own;
  return shared;
}

Deployment::VersionPtr Fleet::version(const std::string& name, const std::string& hash,
                                      const std::string& folder) {
  Deployment::VersionPtr version;
  attempt([&] { version = loader_.from_copy(hash, name, folder); });
  if (version != nullptr && version->decision().has_its_tables()) return version;
  const std::optional<std::string> packed = store_.files(name, hash);
  if (!packed) {
    fail(ErrorCode::Unavailable,
         "neither this replica nor Redis has the files of the version {}: start a replica that has "
         "answered with it",
         hash);
  }
  const Upload files = unpack_upload(engine_.stores().vault().open(*packed));
  version = loader_.from_upload(files, name);
  check_model(version->hash() == hash, "the files of the version {} were altered in Redis", hash);
  return version;
}

void Fleet::share_files(const Deployment& deployment, const Version& version) {
  if (!version.decision().has_its_tables() || store_.has_files(deployment.name(), version.hash()))
    return;
  const std::string packed = pack_upload(loader_.files_of(version, deployment.folder));
  store_.put_files(deployment.name(), version.hash(), engine_.stores().vault().seal(packed));
}

void Fleet::follow(const std::string& name) { follow(name, store_.standing(name)); }

void Fleet::follow_all() {
  for (const DecisionEngine::DeploymentPtr& deployment : engine_.deployments()) {
    const std::string& name = deployment->name();
    const FleetStore::Standing standing = store_.standing(name);
    const Progress before = progress_of(name);
    const std::string& next =
        standing.deployment != before.note ? standing.deployment : standing.coming;
    if (next == before.refused && Clock::now() < before.try_again) continue;
    const Status status = attempt([&] { follow(name, standing); });
    update(name, [&](Progress& progress) {
      progress.is_behind =
          !status.ok() && !standing.deployment.empty() && standing.deployment != progress.note;
      progress.refused = status.ok()          ? ""
                         : progress.is_behind ? standing.deployment
                                              : standing.coming;
      progress.problem = status.message;
      progress.try_again = status.ok() ? TimePoint() : Clock::now() + 2s;
    });
    if (!status.ok() && status.message != before.problem)
      engine_.stores().warn(fmt::format("'{}' cannot follow the fleet: {}", name, status.message));
  }
}

void Fleet::follow(const std::string& name, const FleetStore::Standing& standing) {
  if (standing.deployment.empty() || standing.deployment != progress_of(name).note)
    follow_note(*engine_.find(name), standing.deployment);
  follow_announcement(*engine_.find(name), standing.coming);
}

void Fleet::follow_note(const Deployment& current, const std::string& note) {
  const std::string& name = current.name();
  const std::string own = note_of(current);
  const bool is_lost = note.empty() || NoteHeading(own).is_ahead_of(NoteHeading(note));
  if (!is_lost) {
    // A version that answers nothing is no reason to go on with one that was withdrawn.
    Deployment next = read_note(note, current.folder, [&](const std::string& hash, bool answers) {
      Deployment::VersionPtr found;
      const Status status = attempt([&] { found = version(name, hash, current.folder); });
      if (!status.ok() && answers) throw Error(ErrorCode::Unavailable, status.message);
      if (!status.ok()) engine_.stores().warn("a version is not in service: " + status.message);
      return found;
    });
    next.coming = current.coming;
    next.lists = current.lists;
    engine_.put(std::move(next), true);
    update(name, [&](Progress& progress) { progress.note = note; });
  }
  const DecisionEngine::DeploymentPtr now = engine_.find(name);
  for (const Deployment::VersionPtr& each : now->all()) share_files(*now, *each);
  if (!is_lost) return;
  if (now->folder.empty()) store_.add_uploaded_decision(name);
  if (!store_.replace_deployment(name, note, own))
    return follow_note(*now, store_.standing(name).deployment);
  update(name, [&](Progress& progress) { progress.note = own; });
}

void Fleet::follow_announcement(const Deployment& current, const std::string& hash) {
  if (hash == (current.coming != nullptr ? current.coming->hash() : "")) return;
  Deployment next = current;
  next.coming = hash.empty() ? nullptr : version(current.name(), hash, current.folder);
  engine_.put(std::move(next), false);
}

// It follows while it waits, as the replica that it waits for may be waiting for this one.
void Fleet::announce(const Deployment& current, const Version& version) {
  const std::string& name = current.name();
  for (const TimePoint give_up = Clock::now() + kLongestPreparation;
       Clock::now() < give_up && !is_stopping_; std::this_thread::sleep_for(25ms)) {
    share_files(current, version);
    const bool is_announced = store_.announce(name, replica_, version.hash());
    update(name,
           [&](Progress& progress) { progress.announced = is_announced ? version.hash() : ""; });
    follow_all();
    report();
    if (is_announced && is_ready_everywhere(name, version.hash())) return;
  }
  fail(ErrorCode::Unavailable,
       "nothing was changed: not every replica got the version ready in time");
}

bool Fleet::is_ready_everywhere(const std::string& name, const std::string& hash) {
  JsonDocument document;
  bool is_ready = true;
  for (const std::string& text : store_.reports(name)) {
    const JsonValue& report = document.parse(text);
    const auto member = [&](std::string_view key) {
      return report.require(key, "a report").text();
    };
    if (report.find("refuses") != nullptr && member("refuses") == hash) {
      fail(ErrorCode::InvalidArgument, "nothing was changed: the replica {} cannot load it: {}",
           member("replica"), member("problem"));
    }
    // One that is behind is out of service, and a new version may be just what it needs.
    bool has_it = report.find("behind") != nullptr;
    for (const JsonValue& version : report.require("versions", "a report"))
      has_it |= version.text() == hash;
    is_ready &= has_it;
  }
  return is_ready;
}

void Fleet::end_announcement(const std::string& name) {
  const std::lock_guard lock(report_mutex_);
  std::string hash;
  update(name, [&](Progress& progress) { hash = std::exchange(progress.announced, ""); });
  if (hash.empty()) return;
  // If Redis is away, the announcement lapses by itself.
  attempt([&] {
    store_.end_announcement(name, replica_);
    if (store_.standing(name).deployment.find(hash) == std::string::npos)
      store_.remove_files(name, hash);
  });
}

bool Fleet::replace(const Deployment& current, Deployment next) {
  const std::string& name = current.name();
  const std::string note = note_of(next);
  engine_.check_fitness(next);
  if (!store_.replace_deployment(name, progress_of(name).note, note)) return false;
  engine_.put(std::move(next), true);
  update(name, [&](Progress& progress) { progress.note = note; });
  // The change stands, and files that stay behind only take room.
  attempt([&] {
    for (const Deployment::VersionPtr& version : current.all()) {
      if (version != current.coming && note.find(version->hash()) == note.npos)
        store_.remove_files(name, version->hash());
    }
    report();
  });
  return true;
}

std::string Fleet::report_on(const Deployment& deployment, const Progress& progress) const {
  std::string text;
  JsonWriter json(text);
  json.begin_object().member("replica", replica_).member("revision", deployment.revision);
  json.member("live", deployment.live->hash()).key("versions").begin_array();
  for (const Deployment::VersionPtr& version : deployment.all()) json.value(version->hash());
  json.end_array();
  if (progress.is_behind) json.member("behind", true);
  if (!progress.is_behind && !progress.refused.empty()) json.member("refuses", progress.refused);
  if (!progress.problem.empty()) json.member("problem", progress.problem);
  json.end_object();
  return text;
}

void Fleet::report() {
  const std::lock_guard lock(report_mutex_);
  for (const DecisionEngine::DeploymentPtr& deployment : engine_.deployments()) {
    const std::string& name = deployment->name();
    const Progress progress = progress_of(name);
    const std::string text = report_on(*deployment, progress);
    if (text == progress.reported && Clock::now() < progress.reported_at + 1s) continue;
    if (!progress.announced.empty()) store_.announce(name, replica_, progress.announced);
    store_.report(name, replica_, text);
    update(name, [&](Progress& kept) {
      kept.reported = text;
      kept.reported_at = Clock::now();
    });
  }
}

}  // namespace tael::decision
