#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "decision/constraints/portfolio.h"
#include "decision/features/feature_set.h"
#include "decision/folder/contract.h"
#include "decision/folder/counter_offer.h"
#include "decision/folder/folder_files.h"
#include "decision/folder/model.h"
#include "decision/rules/rule_set.h"

// A decision is a folder that an analyst can review: decision.yaml, and the models, lists and
// tables that it names. Loading reads it once, checks every name and type, and compiles it into a
// Decision, so that a mistake is found with its line before any request is. A hash of the files
// that were read is its version. An Evaluator then takes each request through it.

namespace tael::decision {

// The newest `format` of decision.yaml that this release reads.
constexpr int kFolderFormat = 1;

// A decline must have a reason, and no outage may cause it.
inline bool is_decline(std::string_view outcome) { return equal_ignoring_case(outcome, "decline"); }
struct ReasonCode {
  std::string code;
  std::string text;
};

struct Rule {
  std::string name;
  std::string condition;  // As written. Empty for `otherwise`.
  std::string outcome;    // Empty for a rule that is only recorded.
  std::optional<int32_t> reason;
  std::vector<int32_t> reasons_from;  // Models.
};

// Rules that are evaluated together. The first group in which one with an outcome fires decides.
struct RuleGroup {
  RuleSet conditions;
  std::vector<int32_t> rules;  // For each condition.
};

// A member of an answer's `outputs`, such as a limit or a price.
struct DecisionOutput {
  std::string name;
  Expression value;
  std::optional<Expression> when;
  // It only repeats an input, a window or a look-up that the folder can do without.
  bool only_repeats = false;
};

// A decision folder, checked and compiled. Immutable, and safe to share among threads: each makes
// an Evaluator.
struct Decision {
  std::string name;
  std::string version;
  FolderFiles files;
  std::string device;  // The kind that its bits are bound to. Empty if they are the same on all.

  Scope scope;
  FeatureSet features;
  std::vector<DecisionModel> models;
  std::optional<Portfolio> portfolio;
  std::vector<ReasonCode> reasons;

  std::vector<Rule> rules;
  std::vector<RuleGroup> groups;
  std::vector<RuleGroup> groups_without_models;
  Rule otherwise;

  std::vector<std::string> outcomes;  // Those that the folder declares, if it does.
  std::optional<int32_t> outcome_slot;
  std::vector<DecisionOutput> outputs;
  std::vector<CounterOffer> counter_offers;
  Contract service;

  // Whether a rule or `otherwise` gives it, and not only a fallback.
  bool gives(std::string_view outcome) const;
  // Whether an output with no `when` must have a value: no approval goes out without its price.
  bool owes(const DecisionOutput& output, std::string_view outcome) const;

  bool shares_models() const;
  bool reads_redis() const;
  // False for a state folder's copy whose tables of customers were not found. It can still replay.
  bool has_its_tables() const;
};

struct LoadOptions {
  std::shared_ptr<const Backend> backend;
  std::string name;  // In place of its own.

  bool is_copy = false;  // It is the one that a state folder keeps.
  std::string original;  // For a copy: a folder that may have its tables of customers.

  ShareModel share_model;  // Only a server gives one.
};

// Takes a folder, or the decision.yaml in it. Throws InvalidModel, with the file and the line, for
// any mistake.
std::shared_ptr<const Decision> load_decision(const std::string& path, const LoadOptions& options);

}  // namespace tael::decision
