#include <algorithm>
#include <set>
#include <sstream>

#include "decision/folder/reading.h"
#include "ir/reason_codes.h"
#include "ops/forest.h"
#include "ops/normalize.h"
#include "table/whole_table.h"

namespace tael::decision {
namespace {

constexpr int32_t kNoCodeYet = -1;

bool is_model_input(const Decision& decision, const std::string& name) {
  for (const DecisionModel& model : decision.models) {
    for (const ModelFile& file : model.files) {
      if (file.schema && std::ranges::count(file.schema->fields(), name, &Field::name) > 0)
        return true;
    }
  }
  return false;
}

// The value that stood for missing when the model was trained, if one did.
std::optional<double> missing_mark(const Graph& graph) {
  const auto fact = std::ranges::find(graph.facts, "missing value", &Fact::name);
  if (fact == graph.facts.end()) return std::nullopt;
  return parse_number(fact->text.substr(0, fact->text.find_first_of(", ")), DecimalMark::PointOnly);
}

// For each variable of a scorecard that has ranges, the numbers that have bins of their own, such
// as -9 for "no record at the bureau". A scorecard is a forest with a tree for each variable.
std::map<int32_t, std::vector<double>> special_values(const Graph& graph) {
  std::map<int32_t, std::vector<double>> values;
  const auto node = std::ranges::find(graph.nodes, kForest.name, &Node::op);
  if (graph.format != "Scorecard" || node == graph.nodes.end()) return values;
  if (node->inputs[0] != graph.inputs[0].value) return values;  // Its columns are not the fields.
  const Forest& forest = forest_of(*node);
  std::set<int32_t> with_ranges;
  for (const TreeNode& split : forest.nodes) {
    if (split.kind == NodeKind::Threshold && std::isfinite(split.threshold))
      with_ranges.insert(split.feature);
  }
  for (const TreeNode& split : forest.nodes) {
    if (split.kind != NodeKind::Members || !with_ranges.contains(split.feature)) continue;
    std::ranges::copy(std::span(forest.members).subspan(split.first, split.count),
                      std::back_inserter(values[split.feature]));
  }
  return values;
}

// The same for one column, where the importer listed them: see python/tael/_fitted.
std::vector<double> listed_values(const Graph& graph, const std::string& fact_name) {
  std::vector<double> values;
  const auto fact = std::ranges::find(graph.facts, fact_name, &Fact::name);
  if (fact == graph.facts.end()) return values;
  std::istringstream words(fact->text);
  for (double value = 0; words >> value;) values.push_back(value);
  return values;
}

// Under a softmax, the log-odds of the second class are its margin less the first's. Where each
// class was trained against the other, its own margin is all that its probability depends on.
std::array<double, 2> weights_of_classes(const Graph& graph) {
  const auto both = std::ranges::find(graph.outputs, "probabilities", &Output::name);
  const auto gives_both = [&](const Node& node) {
    return both != graph.outputs.end() && node.op == kSoftmax.name &&
           node.outputs[0] == both->value;
  };
  return {std::ranges::any_of(graph.nodes, gives_both) ? -1.0 : 0.0, 1};
}

}  // namespace

ReasonBook::ReasonBook(Reading& reading)
    : reading_(reading), declared_(reading.root.find("reasons")) {
  Decision& decision = reading.decision;
  for (const Setting& entry : reading.root.entries_of("reasons")) {
    if (entry.is_map()) entry.expect_keys({"text", "features", "when", "values"});
    const auto code = static_cast<int32_t>(decision.reasons.size());
    decision.reasons.push_back(
        {entry.key(), (entry.is_map() ? entry.require("text") : entry).text()});
    const Setting* features = entry.find("features");
    if (entry.find("when") != nullptr && entry.find("values") != nullptr)
      entry.reject("give 'when' or 'values', not both");
    if (features == nullptr && (entry.find("when") != nullptr || entry.find("values") != nullptr))
      entry.reject(
          "'when' and 'values' say when the code stands for its 'features', and it has none");
    if (features == nullptr) continue;
    for (const Setting& feature : features->one_or_more()) {
      const std::string& name = feature.text();
      if (!decision.scope.find_variable(name) && !reading.find_tensor(name) &&
          !is_model_input(decision, name)) {
        const std::optional<std::string> similar = decision.scope.similar_name(name);
        feature.reject("there is no feature '{}'{}", name,
                       similar ? fmt::format("; did you mean '{}'?", *similar) : "");
      }
      list_feature(feature, entry, code);
    }
  }
}

void ReasonBook::list_feature(const Setting& feature, const Setting& entry, int32_t code) {
  Listed& listed = listed_[feature.text()];
  if (const Setting* when = entry.find("when")) {
    listed.conditional.push_back({when->expression(reading_.decision.scope, Type::Bool), code});
  } else if (const Setting* values = entry.find("values")) {
    for (const Setting& value : values->one_or_more()) {
      if (value.text() == "missing")
        listed.missing = listed.missing.value_or(code);
      else
        listed.by_value.emplace_back(value.number(), code);
    }
  } else if (std::exchange(listed.usual, code)) {
    feature.reject("'{}' has a reason code already", feature.text());
  }
}

int32_t ReasonBook::find_or_add(const std::string& code, const std::string& text) {
  std::vector<ReasonCode>& reasons = reading_.decision.reasons;
  const size_t index = std::ranges::find(reasons, code, &ReasonCode::code) - reasons.begin();
  if (index == reasons.size()) reasons.push_back({code, text});
  return static_cast<int32_t>(index);
}

int32_t ReasonBook::code_named(const Setting& name) {
  if (declared_ != nullptr && declared_->find(name.text()) == nullptr) {
    std::vector<std::string> codes;
    for (const ReasonCode& reason : reading_.decision.reasons) codes.push_back(reason.code);
    name.reject("'reasons' has no code '{}'{}", name.text(), suggest(name.text(), codes));
  }
  return find_or_add(name.text(), name.text());
}

void ReasonBook::give_codes(ModelFile& model, const Setting& at) {
  const RowSchema schema = at_place(at.where(), [&] { return RowSchema(model.graph); });
  std::vector<std::string> lacking;
  for (const Field& field : schema.fields()) {
    FieldReasons& reasons = model.reasons.emplace_back();
    // It goes by the model's own name for it if that is listed, or else by the feature that feeds
    // it.
    std::string name = field.name;
    if (const std::optional<int32_t> tensor = model.tensor_of_input[field.input]) {
      name = reading_.tensors[*tensor].name;
    } else {
      reasons.source = *model.schema->find(field.name);
      if (!listed_.contains(name)) name = model.sources[*reasons.source].name;
    }
    const auto found = listed_.find(name);
    if (declared_ == nullptr) {
      reasons = {find_or_add(name, name), reasons.source, {}, kNoCodeYet};
    } else if (found != listed_.end() && found->second.usual) {
      const Listed& listed = found->second;
      reasons = {*listed.usual, reasons.source, listed.by_value,
                 listed.missing.value_or(kNoCodeYet)};
      reasons.conditional = listed.conditional;
    } else if (std::ranges::count(lacking, name) == 0) {
      lacking.push_back(name);
    }
  }
  if (!lacking.empty()) {
    at.reject(
        "{} reads {} with no reason code: list each under the 'features' of one in 'reasons' "
        "that has no 'when' or 'values'",
        model.file, list_in_quotes(lacking));
  }
}

// A scorecard from PMML has codes of its own. They count unless the folder words none of them, and
// so has chosen to give the features codes itself.
bool ReasonBook::take_own_codes(ModelFile& model, const Setting& at) {
  const Output* own = find_reason_points(model.graph);
  if (own == nullptr) return false;
  std::vector<std::string> lacking =
      declared_ == nullptr ? std::vector<std::string>() : own->labels;
  std::erase_if(lacking, [&](const std::string& code) { return declared_->find(code) != nullptr; });
  if (lacking.size() == own->labels.size() && !listed_.empty()) return false;
  if (!lacking.empty()) {
    at.reject("{} has the reason codes {}, which need their wording in 'reasons'", model.file,
              list_in_quotes(lacking));
  }
  for (const std::string& code : own->labels) model.reasons.push_back({find_or_add(code, code)});
  return true;
}

// A value that is no measurement gets a code of its own, whether or not the folder words one.
void ReasonBook::give_codes_for_gaps(ModelFile& model) {
  const std::optional<double> mark = missing_mark(model.graph);
  std::map<int32_t, std::vector<double>> special = special_values(model.graph);
  for (FieldReasons& reasons : model.reasons) {
    if (!reasons.source) continue;
    const std::string& name = model.sources[*reasons.source].name;
    const Field& field = model.schema->fields()[*reasons.source];
    if (reasons.missing == kNoCodeYet)
      reasons.missing = find_or_add(name + "_missing", "No information on " + name);
    reasons.unknown = field.categories || !field.takes_number()
                          ? find_or_add(name + "_unknown", "An unrecognised value for " + name)
                          : reasons.usual;
    if (mark && !field.categories) reasons.by_value.emplace_back(*mark, reasons.missing);
    for (const double value : listed_values(model.graph, "missing values of " + field.name))
      reasons.by_value.emplace_back(value, reasons.missing);
    std::vector<double> codes = listed_values(model.graph, "special codes of " + field.name);
    std::ranges::copy(special[static_cast<int32_t>(field.element)], std::back_inserter(codes));
    for (const double value : codes) {
      reasons.by_value.emplace_back(
          value, find_or_add(name + "_special", "A special code in place of a value for " + name));
    }
  }
}

int32_t ReasonBook::explain_model(const Setting& name) {
  Decision& decision = reading_.decision;
  const auto model = std::ranges::find(decision.models, name.text(), &DecisionModel::name);
  if (model == decision.models.end()) name.reject("there is no model '{}'", name.text());
  const auto index = static_cast<int32_t>(model - decision.models.begin());
  for (size_t i = 0; i < model->files.size() && !model->files[i].explainer; ++i) {
    ModelFile& file = model->files[i];
    const bool has_own_codes = take_own_codes(file, name);
    if (!has_own_codes) give_codes(file, name);
    give_codes_for_gaps(file);

    std::vector<Tensor> rows;
    if (const Setting* reference = find_in(reading_.model_settings[index][i], "reference")) {
      rows = at_place(reference->where() + ": " + reference->text(), [&] {
        decision.files.read(reference->text());
        return read_whole_table(decision.files.path(reference->text()), RowSchema(file.graph), {});
      });
    }
    std::vector<TensorView> views;
    for (const Tensor& tensor : rows) views.push_back(tensor.view());
    file.explainer = at_place(name.where() + ": " + file.file, [&] {
      return std::make_shared<Explainer>(
          file.graph, *reading_.options.backend,
          ExplainOptions{.reference = views, .by_reason_code = has_own_codes});
    });
    if (file.explainer->output_count() == 2 && !file.winner)
      file.class_weights = weights_of_classes(file.graph);
    else if (file.explainer->output_count() != 1)
      name.reject("reasons need a model with one score, and {} has several", file.file);
  }
  return index;
}

}  // namespace tael::decision
