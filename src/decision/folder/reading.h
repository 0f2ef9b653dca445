#pragma once

#include <map>
#include <string>
#include <vector>

#include "decision/folder/decision.h"
#include "decision/folder/setting.h"

// The steps of load_decision, and what they share.

namespace tael::decision {

struct Reading {
  struct TensorSlot {
    std::string name;
    Shape shape;
  };

  // Each rejects a name that is taken.
  int32_t add_variable(const Setting& at, const std::string& name, Type type, Stage stage,
                       std::vector<std::string> choices = {});
  int32_t add_tensor(const Setting& at, const std::string& name, const Shape& shape);

  std::optional<int32_t> find_tensor(std::string_view name) const;
  // The latest stage of those that it reads.
  Stage stage_of(const Expression& expression) const;
  // Rejects an expression that reads what is not known by this stage.
  Expression up_to(Stage latest, Expression expression, const Setting& at) const;

  const Setting& root;
  const LoadOptions& options;
  Decision& decision;

  Scope lists_and_tables;     // With no variables: where the scope of each event starts.
  std::vector<Stage> stages;  // By slot.
  std::vector<TensorSlot> tensors;
  // For each model, and each of its files, the settings that apply, innermost first.
  std::vector<std::vector<std::vector<const Setting*>>> model_settings;
};

// In this order. Each is defined in the file of its name.
void read_time_zones(Reading& reading);
void read_lists_and_tables(Reading& reading);
void read_sources(Reading& reading);
void read_features(Reading& reading);
void read_models(Reading& reading);
void read_portfolio(Reading& reading);
void read_rules(Reading& reading);
void read_counter_offers(Reading& reading);
void read_service(Reading& reading);

// For read_features.
int read_count(const Setting& setting, int least, int most);
// `declare` gets each field and each object, under its whole name, and gives its slot.
using DeclareInput = FunctionRef<int32_t(const Setting& at, const InputField& field)>;
void read_input_fields(const Setting& inputs, const DeclareInput& declare, EventType& event_type);
// All but its slot.
Lookup read_lookup(const Setting& feature, Reading& reading);
Type read_type(const Setting& setting);
// The definition of an expression over a request, and of each derived feature that it reads.
std::string spell_out(const Expression& expression, const FeatureSet& set);
// All but its slot. `add_series` reads what is kept for one kind of edge, and gives its index.
Subgraph read_subgraph(const Setting& feature, Reading& reading,
                       FunctionRef<int32_t(const Setting& edge, int64_t span)> add_series);

// For read_rules: the codes that the folder declares, and explainers for the models that need one.
class ReasonBook {
 public:
  explicit ReasonBook(Reading& reading);

  int32_t code_named(const Setting& name);
  // Returns the model's index.
  int32_t explain_model(const Setting& name);

 private:
  // The codes that the folder lists one feature under.
  struct Listed {
    std::optional<int32_t> usual;
    std::optional<int32_t> missing;
    std::vector<std::pair<double, int32_t>> by_value;
    std::vector<FieldReasons::Conditional> conditional;
  };

  void list_feature(const Setting& feature, const Setting& entry, int32_t code);
  int32_t find_or_add(const std::string& code, const std::string& text);
  void give_codes(ModelFile& model, const Setting& at);
  bool take_own_codes(ModelFile& model, const Setting& at);
  void give_codes_for_gaps(ModelFile& model);

  Reading& reading_;
  const Setting* declared_;
  std::map<std::string, Listed> listed_;
};

// The innermost of a model file's settings to have this key, or null.
const Setting* find_in(std::span<const Setting* const> settings, std::string_view key);

// The folder's `outcomes`. Empty if it does not list them.
std::vector<std::string> declared_outcomes(const Reading& reading);
// Rejects an outcome that the folder's `outcomes` leaves out.
const std::string& read_outcome(const Setting& setting, const Reading& reading);
// Lets the expressions that are read from now on use the variable `outcome`.
void declare_outcome(const Setting& at, Reading& reading);

}  // namespace tael::decision
