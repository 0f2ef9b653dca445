#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "decision/folder/decision.h"

namespace tael::decision {

// What came of a decision. It lasts until the evaluator's next one.
struct Verdict {
  struct ModelPart {
    std::optional<int32_t> file;  // The one that ran.
    std::string method;           // Of its attributions. Empty unless there are any.
    std::vector<Reason> totals;
  };

  struct Offer {
    const CounterOffer* search = nullptr;
    double value = 0;
    std::vector<std::optional<Value>> outputs;  // Those that a request for it would get.
  };

  std::string_view outcome;    // Empty if the request is refused.
  std::vector<int32_t> fired;  // Rules.
  std::vector<Reason> reasons;
  std::vector<ModelPart> models;
  std::vector<std::optional<Value>> outputs;  // By output. Empty where its `when` does not hold.
  std::vector<Offer> offers;                  // The counter-offers that were found.
  // The inputs and features that have a category which a model was not trained on.
  std::vector<std::string_view> unknown;

  std::optional<Failure> failure;
  Remedy::Kind remedy = Remedy::Kind::Refuse;  // These two go with a failure.
  int64_t cached_age = 0;

  TimePoint models_ended;
  TimePoint rules_ended;

  bool is_refusal() const { return outcome.empty(); }
};

// An earlier record whose scores may stand in for the models.
struct CachedScore {
  const JsonValue* record = nullptr;
  int64_t age = 0;
};

// Takes a frame whose look-ups and windows are settled through models, rules and reasons. It reads
// no store and writes none, so serving, shadows and replay all run this one piece of code. One
// thread at a time.
class Evaluator {
 public:
  explicit Evaluator(std::shared_ptr<const Decision> decision);

  const Decision& decision() const { return *decision_; }
  Frame& frame() { return frame_; }
  const Frame& frame() const { return frame_; }
  const Verdict& verdict() const { return verdict_; }

  // Starts a new frame. Throws as EventType::read does.
  void read_inputs(const Inputs& inputs, int64_t arrival,
                   FunctionRef<bool(std::string_view)> is_known,
                   EventType::Purpose purpose = EventType::Purpose::Decision);

  // Computes the derived features and tensors that waited for this stage.
  void finish(Stage stage);

  // Goes through the look-ups in sources, which comes just before finish(Stage::Windows). `fetch`
  // gets each one whose condition holds, and may leave the value that it already has.
  void settle_calls(FunctionRef<void(const Lookup&)> fetch = [](const Lookup& /*lookup*/) {});

  // Until the next inputs, models run on this thread, and take no room in others' batches.
  void run_models_alone() { shares_models_ = false; }

  // `failure` is one that the caller met. `find_cached` is called only if a remedy needs it.
  const Verdict& decide(std::optional<Failure> failure,
                        FunctionRef<std::optional<CachedScore>()> find_cached);

  // The outputs that go with an outcome which a person chose, as Verdict has them. The frame is the
  // record's, and the scores are taken from it. One that cannot be computed has no value.
  std::vector<std::optional<Value>> outputs_for(std::string_view outcome, const JsonValue& record);

 private:
  void note_completeness();
  std::optional<Failure> find_late_feature() const;
  std::optional<Failure> run_models();
  void forget_models();
  std::optional<Failure> allocate();
  // Leaves the outcome empty if no rule gives one.
  std::optional<Failure> apply_rules(const std::vector<RuleGroup>& groups, bool may_default);
  void add_reasons(const std::vector<const Rule*>& deciding);
  // For the outcome that has been chosen. `is_fixed` if a remedy chose it without the rules.
  std::optional<Failure> settle_outputs(bool is_fixed);
  bool apply(const Remedy& remedy, bool is_last,
             FunctionRef<std::optional<CachedScore>()> find_cached);
  void take_scores(const JsonValue& record);
  void find_counter_offers();
  // For the trial evaluator: whether the request would get the offer's outcome at this value.
  bool grants(const CounterOffer& offer, double value, const Frame& asked);

  std::shared_ptr<const Decision> decision_;
  std::vector<std::vector<ModelRunner>> runners_;  // By model and file.
  std::vector<SubgraphExpander> expanders_;
  std::optional<Allocator> allocator_;
  Frame frame_;
  Verdict verdict_;
  std::vector<int32_t> fired_in_group_;
  std::vector<const Rule*> deciding_;
  std::unique_ptr<Evaluator> trial_;  // It tries the values of counter-offers.
  bool shares_models_ = true;
  bool is_trial_ = false;  // It needs no reasons, which cost more than all the rest.
};

}  // namespace tael::decision
