#include "decision/folder/reading.h"

namespace tael::decision {
namespace {

Remedy read_remedy(const Setting& setting, Reading& reading) {
  if (setting.is_map()) {
    setting.expect_keys({"cached_score"});
    if (!reading.decision.features.requests().customer_slot)
      setting.reject("a cached score belongs to a customer: write 'customer: INPUT' at the top");
    reading.decision.service.uses_cached_scores = true;
    return {.kind = Remedy::Kind::CachedScore,
            .max_age = setting.require("cached_score").duration()};
  }
  const std::string& word = setting.text();
  if (word == "refuse") return {Remedy::Kind::Refuse};
  if (word == "rules_alone") return {Remedy::Kind::RulesAlone};
  if (word == "cached_score") setting.reject("give an age limit, as in '{{cached_score: 1h}}'");
  if (is_decline(word))
    setting.reject("a failure is no reason to decline: refuse, or name an outcome such as review");
  // Any other word would be an outcome, so a slip in these must not pass for one.
  const std::string keywords[] = {"refuse", "rules_alone"};
  if (const std::string hint = suggest(word, keywords);
      !reading.root.find("outcomes") && !hint.empty())
    setting.reject("'{}' is not among the 'outcomes'{}", word, hint);
  return {Remedy::Kind::FixedOutcome, read_outcome(setting, reading)};
}

std::vector<Remedy> read_remedies(const Setting& setting, Reading& reading) {
  std::vector<Remedy> remedies;
  for (const Setting& item : setting.one_or_more()) {
    if (!remedies.empty() && remedies.back().kind <= Remedy::Kind::FixedOutcome)
      item.reject("this is never tried, as the one before it always settles the matter");
    remedies.push_back(read_remedy(item, reading));
  }
  return remedies;
}

}  // namespace

int64_t keep_ids_in(const std::string& folder) {
  FolderFiles files(folder);
  const std::string file = find_decision_file(folder).value_or("decision.yaml");
  const Setting root = Setting::parse(files.read_text(file), files.path(file));
  const Setting* service = root.find("service");
  const Setting* keep_ids = service != nullptr ? service->find("keep_ids") : nullptr;
  return keep_ids != nullptr ? keep_ids->duration() : Contract().keep_ids;
}

void read_service(Reading& reading) {
  Contract& contract = reading.decision.service;
  if (const Setting* tenants = reading.root.find("tenants"))
    contract.tenants =
        tenants->one_of({"separate", "shared"}) == 0 ? Tenants::Separate : Tenants::Shared;
  const Setting* service = reading.root.find("service");
  if (service == nullptr) return;
  service->expect_keys({"deadline", "max_age", "on_failure", "on_late_feature", "on_model_error",
                        "on_rule_error", "on_overload", "on_store_error", "keep_ids",
                        "max_lateness", "max_lead", "needs_second_key"});
  if (const Setting* setting = service->find("needs_second_key"))
    contract.needs_second_key = setting->boolean();
  const auto read_time = [&](std::string_view key, auto& time) {
    if (const Setting* setting = service->find(key)) time = setting->duration();
  };
  read_time("deadline", contract.deadline);
  read_time("max_age", contract.max_age);
  read_time("keep_ids", contract.keep_ids);
  read_time("max_lateness", contract.max_lateness);
  read_time("max_lead", contract.max_lead);

  if (const Setting* any = service->find("on_failure"))
    contract.remedies.fill(read_remedies(*any, reading));
  for (size_t cause = 0; cause < kCauseNames.size(); ++cause) {
    if (const Setting* own = service->find(fmt::format("on_{}", kCauseNames[cause])))
      contract.remedies[cause] = read_remedies(*own, reading);
  }
}

}  // namespace tael::decision
