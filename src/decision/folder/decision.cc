#include "decision/folder/decision.h"

#include <algorithm>
#include <filesystem>

#include "base/float_mode.h"
#include "base/settings.h"
#include "decision/features/outcome_words.h"
#include "decision/folder/reading.h"

namespace tael::decision {
namespace {

void check_format(const Setting& root) {
  const Setting* format = root.find("format");
  if (format == nullptr) return;
  if (format->number() > kFolderFormat) {
    format->reject("the folder has format {}, and this Tael reads up to {}: upgrade Tael",
                   format->text(), kFolderFormat);
  }
  if (format->number() != kFolderFormat) format->reject("'format' is {}", kFolderFormat);
}

std::string read_name(const Setting& root, const std::filesystem::path& folder, std::string name) {
  const Setting* given = root.find("name");
  if (name.empty())
    name =
        given != nullptr ? given->text() : std::filesystem::canonical(folder).filename().string();
  // It is a segment of a URL, and a part of keys in Redis.
  if (std::ranges::any_of(name, [](unsigned char c) { return c < ' ' || c == '/'; }))
    (given != nullptr ? *given : root).reject("a decision's name cannot hold a slash");
  return name;
}

}  // namespace

int32_t Reading::add_variable(const Setting& at, const std::string& name, Type type, Stage stage,
                              std::vector<std::string> choices) {
  if (find_tensor(name) && stage != Stage::Models) at.reject("the name '{}' is taken", name);
  stages.push_back(stage);
  return at_place(at.where(),
                  [&] { return decision.scope.add_variable(name, type, std::move(choices)); });
}

int32_t Reading::add_tensor(const Setting& at, const std::string& name, const Shape& shape) {
  if (find_tensor(name)) at.reject("the name '{}' is taken", name);
  tensors.push_back({name, shape});
  return static_cast<int32_t>(tensors.size()) - 1;
}

std::optional<int32_t> Reading::find_tensor(std::string_view name) const {
  const auto found = std::ranges::find(tensors, name, &TensorSlot::name);
  if (found == tensors.end()) return std::nullopt;
  return static_cast<int32_t>(found - tensors.begin());
}

Stage Reading::stage_of(const Expression& expression) const {
  Stage latest = Stage::Inputs;
  for (const int32_t slot : expression.slots()) latest = std::max(latest, stages[slot]);
  return latest;
}

bool Decision::gives(std::string_view outcome) const {
  return otherwise.outcome == outcome || std::ranges::count(rules, outcome, &Rule::outcome) > 0;
}

// Folders have many words for an approval, so it is any outcome of the rules but the usual words
// for turning a request down or passing it to a person.
bool Decision::owes(const DecisionOutput& output, std::string_view outcome) const {
  return !output.only_repeats && gives(outcome) && !turns_down(outcome) && !is_referral(outcome);
}

Expression Reading::up_to(Stage latest, Expression expression, const Setting& at) const {
  if (stage_of(expression) <= latest) return expression;
  at.reject("'{}' can read only {}, and features derived from those", at.key(),
            latest == Stage::Inputs ? "inputs" : "inputs and look-ups in tables or Redis");
}

bool Decision::shares_models() const {
  return std::ranges::any_of(models, [](const DecisionModel& model) {
    return std::ranges::any_of(model.files,
                               [](const ModelFile& file) { return file.shared != nullptr; });
  });
}

bool Decision::reads_redis() const {
  return std::ranges::any_of(features.lookups, &Lookup::is_in_redis);
}

bool Decision::has_its_tables() const {
  return std::ranges::all_of(features.lookups, [](const Lookup& lookup) {
    return lookup.is_in_redis() || lookup.call || lookup.column != nullptr;
  });
}

std::shared_ptr<const Decision> load_decision(const std::string& path, const LoadOptions& options) {
  const StandardFloatMode float_mode;
  const ReadingSettingsFile messages_name_no_flags;
  std::filesystem::path folder = path;
  std::error_code absent;
  if (!std::filesystem::exists(folder, absent))
    fail(ErrorCode::NotFound, "cannot open {}: there is no such folder", path);
  if (folder.stem() == "decision" && std::filesystem::is_regular_file(folder))
    folder = folder.has_parent_path() ? folder.parent_path() : ".";
  const std::optional<std::string> file = find_decision_file(folder);
  if (!file)
    fail(ErrorCode::NotFound, "{} is not a decision folder: it has no decision.yaml", path);

  auto decision = std::make_shared<Decision>();
  decision->files = FolderFiles(folder);
  const Setting root =
      Setting::parse(decision->files.read_text(*file), decision->files.path(*file));
  check_format(root);
  root.expect_keys({"format",     "name",     "inputs",  "time",      "customer", "event",
                    "events",     "lists",    "tables",  "features",  "models",   "portfolio",
                    "reasons",    "outcomes", "rules",   "otherwise", "outputs",  "counter_offers",
                    "time_zones", "service",  "tenants", "sources"});
  decision->name = read_name(root, folder, options.name);

  Reading reading{root, options, *decision};
  read_time_zones(reading);
  read_lists_and_tables(reading);
  read_sources(reading);
  read_features(reading);
  read_models(reading);
  read_portfolio(reading);
  read_rules(reading);
  read_counter_offers(reading);
  read_service(reading);
  decision->scope.set_zones({});  // The version's files are complete.
  decision->features.event_types[0].value_count = decision->scope.variables().size();
  decision->features.event_types[0].tensor_count = reading.tensors.size();

  if (!options.is_copy) decision->files.check_unchanged();
  decision->version = decision->files.version();
  return decision;
}

}  // namespace tael::decision
