#include <algorithm>
#include <filesystem>

#include "base/file.h"
#include "decision/folder/reading.h"
#include "engine/device_kind.h"
#include "engine/engine_file.h"
#include "engine/range_watch.h"
#include "engine/score.h"
#include "loader/loader.h"
#include "loader/mlflow.h"

namespace tael::decision {
namespace {

constexpr std::string_view kFileKeys[] = {
    "file",      "when",       "inputs",  "points",           "reference", "higher_is",
    "unchecked", "all_rounds", "missing", "category_columns", "score",     "choose"};
// A wider output is a tensor for other models, and has no name for each element.
constexpr int64_t kWidestNamed = 256;

using Settings = std::span<const Setting* const>;

ImportOptions read_import_options(Settings settings) {
  ImportOptions options;
  if (const Setting* all = find_in(settings, "all_rounds")) options.all_rounds = all->boolean();
  if (const Setting* missing = find_in(settings, "missing")) options.missing = missing->number();
  if (const Setting* columns = find_in(settings, "category_columns")) {
    for (const Setting& name : columns->one_or_more())
      options.category_columns.push_back(name.text());
  }
  return options;
}

bool is_unchecked(const Graph& graph) {
  return std::ranges::any_of(graph.facts, [](const Fact& fact) {
    return fact.name == "gate" && fact.text.starts_with("unchecked");
  });
}

// The shape of an output for one row, if it has a fixed one.
std::optional<Shape> fixed_row_shape(const Graph& graph, const Output& output) {
  Shape shape;
  for (const Dim& dim : graph.type(output.value).dims) {
    if (!dim.is_constant() && dim != Dim::symbol(kBatchSymbol)) return std::nullopt;
    shape.push_back(dim.is_constant() ? dim.constant() : 1);
  }
  return without_batch(shape);
}

class ModelFileReader {
 public:
  ModelFileReader(Reading& reading, DecisionModel& model, ModelFile& file, Settings settings)
      : reading_(reading),
        scope_(reading.decision.scope),
        model_(model),
        file_(file),
        settings_(settings),
        at_(*settings.front()) {}

  // Every file of a model does this before any declares results, which none of them may read.
  void read_inputs() {
    load();
    if (const Setting* when = at_.find("when")) file_.when = when->expression(scope_, Type::Bool);
    if (const Setting* when = settings_.back()->find("when"); when && settings_.size() > 1)
      when->reject("beside 'choose', give each file its own 'when'");
    const Setting* higher = find_in(settings_, "higher_is");
    const bool is_better =
        higher ? higher->one_of({"worse", "better"}) == 1 : higher_is_better(file_.graph);
    file_.adverse = is_better ? Adverse::Low : Adverse::High;
    given_ = find_in(settings_, "inputs");
    bind_tensors();
    if (file_.schema) bind_fields();
  }

  const Setting* given_inputs() const { return given_; }

  void add_input_names(std::vector<std::string>& names) const {
    for (size_t i = 0; i < file_.tensor_of_input.size(); ++i) {
      if (file_.tensor_of_input[i]) names.push_back(file_.graph.inputs[i].name);
    }
    if (!file_.schema) return;
    for (const Field& field : file_.schema->fields()) {
      if (std::ranges::count(names, field.name) == 0) names.push_back(field.name);
    }
  }

  void declare_results() {
    const Graph& graph = file_.graph;
    const Output* score = choose_score();
    EngineOptions options;
    for (const Output& output : graph.outputs) {
      const std::optional<Shape> shape = fixed_row_shape(graph, output);
      if (!shape) continue;
      const bool is_margin = output.role == OutputRole::Margin;
      if (is_margin ? shape->elements() != 1 : output.on_request && &output != score) continue;
      const auto index = static_cast<int32_t>(options.outputs.size());
      options.outputs.push_back(output.name);
      if (&output == score)
        declare_output("score", output, index, *shape, true);
      else
        declare_output(is_margin ? "margin" : output.name, output, index, *shape, false);
    }
    if (options.outputs.empty()) at_.reject("{} has no output of a fixed size", file_.file);
    declare_points();
    if (!is_portable(graph))
      reading_.decision.device = device_kind(graph, *reading_.options.backend);
    add_range_watch(graph, options);
    file_.engine = at_place(at_.where(), [&] {
      return std::make_shared<Engine>(graph, *reading_.options.backend, options);
    });
    if (reading_.options.share_model) file_.shared = reading_.options.share_model(file_.engine);
    if (outputs_without_watch(file_.engine->graph()).size() < options.outputs.size())
      file_.values_out_of_range = std::make_shared<std::atomic<int64_t>>();
  }

 private:
  bool is_scorecard() const { return file_.graph.format == "Scorecard"; }

  // Null for a model with several outputs, none of which is plainly its score. Rules then call each
  // by its own name.
  const Output* choose_score() const {
    const std::vector<Output>& outputs = file_.graph.outputs;
    const Setting* named = find_in(settings_, "score");
    if (named == nullptr) return find_score(file_.graph);
    const auto found = std::ranges::find(outputs, named->text(), &Output::name);
    if (found != outputs.end()) return &*found;
    std::vector<std::string> names;
    for (const Output& output : outputs) names.push_back(output.name);
    named->reject("{} has no output {}: it has {}", file_.file, in_quotes(named->text()),
                  list_in_quotes(names));
  }

  void load() {
    const Setting& name = at_.is_text() ? at_ : at_.require("file");
    file_.file = name.text();
    FolderFiles& files = reading_.decision.files;
    const ImportOptions options = read_import_options(settings_);
    file_.graph = at_place(name.where(), [&] {
      if (find_mlflow_file(files.path(file_.file) + "/"))
        file_.file = std::filesystem::path(file_.file) / kMlflowFile;
      file_.digest = files.read_model(file_.file);
      if (reading_.options.is_copy)
        return read_engine_file(read_file(files.path(file_.engine_name)));
      // A mapping of the file would change if a new version were copied over it.
      const Buffer& bytes = files.read(file_.file);
      if (is_engine_file(bytes))
        return at_place(file_.file, [&] { return read_engine_file(bytes); });
      return load_graph(files.path(file_.file), options);
    });
    if (!file_.graph.states.empty()) name.reject("a model that carries state cannot decide");
    const Setting* allowed = find_in(settings_, "unchecked");
    if (is_unchecked(file_.graph) && (allowed == nullptr || !allowed->boolean())) {
      name.reject(
          "{} has lower precision, and was built without data to check it against: build it with "
          "--data, or write 'unchecked: true'",
          file_.file);
    }
  }

  const Setting* given_for(const std::string& name) const {
    return given_ != nullptr ? given_->find(name) : nullptr;
  }

  void bind_tensors() {
    Graph rest = file_.graph;
    rest.inputs.clear();
    for (const Input& input : file_.graph.inputs) {
      const Setting* given = given_for(input.name);
      const std::optional<int32_t> slot = reading_.find_tensor(given ? given->text() : input.name);
      file_.tensor_of_input.push_back(slot);
      if (!slot) {
        rest.inputs.push_back(input);
        continue;
      }
      const TensorType& type = file_.graph.type(input.value);
      const Reading::TensorSlot& tensor = reading_.tensors[*slot];
      if (type.dtype == DType::String || !shape_for_input(type, tensor.shape)) {
        (given ? *given : at_)
            .reject("the model's input '{}' is {}, and '{}' has the shape {}", input.name,
                    file_.graph.describe(type), tensor.name, format_shape(tensor.shape));
      }
    }
    if (!rest.inputs.empty())
      file_.schema = at_place(at_.where(), [&] { return std::make_shared<RowSchema>(rest); });
  }

  void bind_fields() {
    const std::vector<Field>& fields = file_.schema->fields();
    const bool by_position = given_ != nullptr && given_->is_list();
    if (by_position && given_->items().size() != fields.size()) {
      given_->reject("{} takes {}, and this list has {}", file_.file,
                     counted(std::ssize(fields), "value"), given_->items().size());
    }
    for (size_t i = 0; i < fields.size(); ++i) {
      const Setting* given = by_position ? &given_->items()[i] : given_for(fields[i].name);
      ModelFile::Source& source = file_.sources.emplace_back();
      if (given == nullptr)
        source.slot = find_namesake(fields[i]);
      else if (const std::optional<int32_t> slot = scope_.find_variable(given->text()))
        source.slot = *slot;
      else
        source.expression = given->expression(scope_);
      const auto slots = source.expression ? source.expression->slots()
                                           : std::span<const int32_t>(&source.slot, 1);
      source.name = slots.size() == 1 ? scope_.variables()[slots[0]].name : fields[i].name;
      check_type(
          fields[i],
          source.expression ? source.expression->type() : scope_.variables()[source.slot].type,
          given != nullptr ? *given : at_);
    }
  }

  int32_t find_namesake(const Field& field) const {
    if (const std::optional<int32_t> slot = scope_.find_variable(field.name)) return *slot;
    std::vector<int32_t> alike;
    for (int32_t slot = 0; slot < std::ssize(scope_.variables()); ++slot) {
      if (name_key(scope_.variables()[slot].name) == name_key(field.name)) alike.push_back(slot);
    }
    if (alike.size() == 1) return alike[0];
    if (!field.needs_name && file_.schema->fields().size() > 1) {
      at_.reject("{} does not name its {} columns, so list them in order: 'inputs: [a, b, ...]'",
                 file_.file, file_.schema->fields().size());
    }
    const std::optional<std::string> similar = scope_.similar_name(field.name);
    at_.reject(
        "{0} reads '{1}', which is no input or feature: add it, or write 'inputs: {{{1}: {2}}}'",
        file_.file, field.name, similar.value_or("EXPRESSION"));
  }

  void check_type(const Field& field, Type type, const Setting& at) const {
    const bool fits = type == Type::String ? field.categories || !field.takes_number()
                      : type == Type::Bool ? field.categories || field.takes_number()
                                           : type == Type::Number && field.takes_number();
    if (fits) return;
    at.reject("{} takes {} for '{}', and is given a {}", file_.file,
              field.takes_number() ? "a number" : "a string", field.name, type_name(type));
  }

  std::optional<int32_t> find_result(std::string_view name) const {
    const auto found = std::ranges::find(model_.variables, name, &DecisionModel::Variable::name);
    return found == model_.variables.end() ? std::nullopt : std::optional(found->slot);
  }

  int32_t declare(const std::string& name, Type type) {
    const std::string whole = model_.name + "." + name;
    if (const std::optional<int32_t> slot = find_result(name)) {
      if (scope_.variables()[*slot].type != type)
        at_.reject("'{}' has another type in another of the model's files", whole);
      return *slot;
    }
    model_.variables.push_back(
        {name, reading_.add_variable(at_, whole, type, Stage::Models), type});
    return model_.variables.back().slot;
  }

  bool has_output(std::string_view name) const {
    return std::ranges::count(file_.graph.outputs, name, &Output::name) > 0;
  }

  void declare_output(const std::string& name, const Output& output, int32_t index,
                      const Shape& shape, bool is_score) {
    const DType dtype = file_.graph.type(output.value).dtype;
    const Type type = dtype == DType::String ? Type::String
                      : dtype == DType::Bool ? Type::Bool
                                             : Type::Number;
    const int64_t width = shape.elements();
    if (width == 1) {
      file_.results.push_back({index, 0, declare(name, type)});
      if (type == Type::Number && (is_score || name == "margin"))
        (is_score ? score_slot_ : margin_slot_) = file_.results.back().slot;
      return;
    }
    if (type == Type::Number) declare_tensor(name, index, shape);
    if (width > kWidestNamed) return;
    const bool has_classes = is_score && type == Type::Number && std::ssize(output.labels) == width;
    std::vector<std::string> labels;
    for (int64_t i = 0; i < width; ++i) {
      labels.push_back(has_classes ? output.labels[i] : std::to_string(i));
      const std::string& label = labels.back();
      const bool is_word = !label.empty() && !is_number(label) && !has_output(label) &&
                           label != "score" && label != "label";
      file_.results.push_back(
          {index, i, declare(is_word ? label : fmt::format("{}_{}", name, i), type)});
    }
    if (!is_score || type != Type::Number) return;
    file_.winner = {index, std::move(labels), std::nullopt, declare("score", type)};
    if (!has_output("label")) file_.winner->label_slot = declare("label", Type::String);
  }

  void declare_tensor(const std::string& name, int32_t output, const Shape& shape) {
    const std::string whole = model_.name + "." + name;
    std::optional<int32_t> slot = reading_.find_tensor(whole);
    if (!slot) slot = reading_.add_tensor(at_, whole, shape);
    if (reading_.tensors[*slot].shape != shape)
      at_.reject("'{}' has another shape in another of the model's files", whole);
    file_.tensor_results.push_back({output, 0, *slot});
  }

  void declare_points() {
    const Setting* scaling = find_in(settings_, "points");
    if (is_scorecard()) {
      if (scaling != nullptr) scaling->reject("a scorecard's score is in points already");
      file_.points = {declare("points", Type::Number), *score_slot_};
      return;
    }
    if (scaling == nullptr) return;
    scaling->expect_keys({"score", "odds", "pdo"});
    const double odds = scaling->require("odds").number();
    const double pdo = scaling->require("pdo").number();
    if (odds <= 0 || pdo <= 0) scaling->reject("'odds' and 'pdo' must be above zero");
    if (!score_slot_) scaling->reject("points need a model that gives one probability");
    file_.points = {declare("points", Type::Number), margin_slot_.value_or(*score_slot_),
                    !margin_slot_, PointScale::from(scaling->require("score").number(), odds, pdo)};
  }

  Reading& reading_;
  const Scope& scope_;
  DecisionModel& model_;
  ModelFile& file_;
  Settings settings_;
  const Setting& at_;
  const Setting* given_ = nullptr;
  std::optional<int32_t> score_slot_;
  std::optional<int32_t> margin_slot_;
};

// An `inputs` that several files share may name what only one of them reads.
void reject_unknown_inputs(std::span<const ModelFileReader> readers) {
  for (const ModelFileReader& reader : readers) {
    const Setting* given = reader.given_inputs();
    if (given == nullptr || given->is_list()) continue;
    std::vector<std::string> names;
    for (const ModelFileReader& sharer : readers) {
      if (sharer.given_inputs() == given) sharer.add_input_names(names);
    }
    for (const Setting& entry : given->entries()) {
      if (std::ranges::count(names, entry.key()) == 0)
        entry.reject("the model has no input '{}': it has {}", entry.key(), list_in_quotes(names));
    }
  }
}

std::vector<std::vector<const Setting*>> list_files(const Setting& model) {
  if (model.is_text()) return {{&model}};
  model.expect_keys(kFileKeys);
  const Setting* choices = model.find("choose");
  if (choices == nullptr) return {{&model}};
  if (const Setting* file = model.find("file")) file->reject("give 'file' or 'choose', not both");
  std::vector<std::vector<const Setting*>> files;
  for (const Setting& choice : choices->one_or_more()) {
    if (!files.empty() && files.back()[0]->find("when") == nullptr)
      choice.reject("this is never chosen, as the one before it has no 'when'");
    if (!choice.is_text()) choice.expect_keys(std::span(kFileKeys).first(std::size(kFileKeys) - 1));
    files.push_back({&choice, &model});
  }
  return files;
}

}  // namespace

const Setting* find_in(Settings settings, std::string_view key) {
  for (const Setting* each : settings) {
    if (const Setting* found = each->find(key)) return found;
  }
  return nullptr;
}

void read_models(Reading& reading) {
  std::vector<DecisionModel>& models = reading.decision.models;
  for (const Setting& setting : reading.root.entries_of("models")) {
    if (reading.decision.scope.find_variable(setting.key()))
      setting.reject("the name '{}' is taken", setting.key());
    const auto& settings = reading.model_settings.emplace_back(list_files(setting));
    DecisionModel& model = models.emplace_back(DecisionModel{.name = setting.key()});
    model.files.resize(settings.size());
    std::vector<ModelFileReader> readers;
    for (size_t i = 0; i < settings.size(); ++i) {
      model.files[i].engine_name = fmt::format(".engines/{}-{}.tael", models.size(), i + 1);
      readers.emplace_back(reading, model, model.files[i], settings[i]).read_inputs();
    }
    reject_unknown_inputs(readers);
    for (ModelFileReader& reader : readers) reader.declare_results();
  }
}

}  // namespace tael::decision
