#include <algorithm>

#include "decision/folder/reading.h"
#include "table/whole_table.h"

namespace tael::decision {
namespace {

bool is_model_input(const Decision& decision, const std::string& name) {
  for (const DecisionModel& model : decision.models) {
    for (const ModelFile& file : model.files) {
      if (file.schema && std::ranges::count(file.schema->fields(), name, &Field::name) > 0)
        return true;
    }
  }
  return false;
}

}  // namespace

ReasonBook::ReasonBook(Reading& reading)
    : reading_(reading), declared_(reading.root.find("reasons")) {
  Decision& decision = reading.decision;
  for (const Setting& entry : reading.root.entries_of("reasons")) {
    if (entry.is_map()) entry.expect_keys({"text", "features"});
    const auto code = static_cast<int32_t>(decision.reasons.size());
    decision.reasons.push_back(
        {entry.key(), (entry.is_map() ? entry.require("text") : entry).text()});
    const Setting* features = entry.find("features");
    if (features == nullptr) continue;
    for (const Setting& feature : features->one_or_more()) {
      const std::string& name = feature.text();
      if (!decision.scope.find_variable(name) && !reading.find_tensor(name) &&
          !is_model_input(decision, name)) {
        const std::optional<std::string> similar = decision.scope.similar_name(name);
        feature.reject("there is no feature '{}'{}", name,
                       similar ? fmt::format("; did you mean '{}'?", *similar) : "");
      }
      if (!code_of_feature_.emplace(name, code).second)
        feature.reject("'{}' has a reason code already", name);
    }
  }
}

int32_t ReasonBook::find_or_add(const std::string& code) {
  std::vector<ReasonCode>& reasons = reading_.decision.reasons;
  const size_t index = std::ranges::find(reasons, code, &ReasonCode::code) - reasons.begin();
  if (index == reasons.size()) reasons.push_back({code, code});
  return static_cast<int32_t>(index);
}

int32_t ReasonBook::code_named(const Setting& name) {
  if (declared_ != nullptr && declared_->find(name.text()) == nullptr) {
    std::vector<std::string> codes;
    for (const ReasonCode& reason : reading_.decision.reasons) codes.push_back(reason.code);
    name.reject("'reasons' has no code '{}'{}", name.text(), suggest(name.text(), codes));
  }
  return find_or_add(name.text());
}

std::vector<int32_t> ReasonBook::codes_of_fields(const ModelFile& model, const Setting& at) {
  const RowSchema schema = at_place(at.where(), [&] { return RowSchema(model.graph); });
  std::vector<int32_t> codes;
  std::vector<std::string> lacking;
  for (const Field& field : schema.fields()) {
    // It goes by the feature that feeds it, or else by the model's own name for it.
    std::string name = field.name;
    if (const std::optional<int32_t> tensor = model.tensor_of_input[field.input]) {
      name = reading_.tensors[*tensor].name;
    } else if (!code_of_feature_.contains(name)) {
      const ModelFile::Source& source = model.sources[*model.schema->find(field.name)];
      const auto slots =
          source.expression ? source.expression->slots() : std::span(&source.slot, 1);
      if (slots.size() == 1) name = reading_.decision.scope.variables()[slots[0]].name;
    }
    if (declared_ == nullptr)
      codes.push_back(find_or_add(name));
    else if (code_of_feature_.contains(name))
      codes.push_back(code_of_feature_.at(name));
    else if (std::ranges::count(lacking, name) == 0)
      lacking.push_back(name);
  }
  if (!lacking.empty()) {
    at.reject("{} reads {} with no reason code: list each under the 'features' of one in 'reasons'",
              model.file, list_in_quotes(lacking));
  }
  return codes;
}

int32_t ReasonBook::explain_model(const Setting& name) {
  Decision& decision = reading_.decision;
  const auto model = std::ranges::find(decision.models, name.text(), &DecisionModel::name);
  if (model == decision.models.end()) name.reject("there is no model '{}'", name.text());
  const auto index = static_cast<int32_t>(model - decision.models.begin());
  for (size_t i = 0; i < model->files.size() && !model->files[i].explainer; ++i) {
    ModelFile& file = model->files[i];
    file.ranker.emplace(codes_of_fields(file, name), file.adverse);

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
      return std::make_shared<Explainer>(file.graph, *reading_.options.backend,
                                         ExplainOptions{.reference = views});
    });
    if (file.explainer->output_count() != 1)
      name.reject("reasons need a model with one score, and {} has several", file.file);
  }
  return index;
}

}  // namespace tael::decision
