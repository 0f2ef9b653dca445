#include "import/pmml/pmml.h"

#include <algorithm>
#include <ranges>

#include "import/document/scalars.h"
#include "import/ensemble/scoring_graph.h"
#include "import/pmml/inputs.h"
#include "import/pmml/models.h"
#include "ir/reason_codes.h"
#include "ops/reject.h"

namespace tael {
namespace {

using pmml::Prediction;
using pmml::Scalar;
using pmml::Scalars;
using pmml::Xml;

// The first model that is for scoring, as PMML says.
Xml find_model(Xml root) {
  std::vector<Xml> models = root.children();
  std::erase_if(models, [](Xml child) { return !child.find("functionName"); });
  root.check(!models.empty(), "it holds no model");
  const auto scorable =
      std::ranges::find_if(models, [](Xml model) { return model.find("isScorable") != "false"; });
  return scorable == models.end() ? models.front() : *scorable;
}

int64_t count_trees(Xml model) {
  if (model.name() == "TreeModel") return 1;
  int64_t count = 0;
  for (const Xml segment : model.child("Segmentation").children("Segment")) {
    for (const Xml part : segment.children()) count += count_trees(part);
  }
  return count;
}

void describe(Xml root, Xml model, const Prediction& prediction, Graph& graph) {
  graph.format = prediction.is_points ? "Scorecard" : "PMML";
  const std::string_view version = root.get("version", "");
  graph.facts.push_back({"model", fmt::format("{} of PMML{}{}", model.name(),
                                              version.empty() ? "" : " ", version.substr(0, 10))});
  const Xml application = root.child("Header").child("Application");
  if (application.find("name"))
    graph.facts.push_back({"written by", excerpt(application.get("name"))});
  if (prediction.is_points && prediction.higher_is_worse)
    graph.facts.push_back(
        {"direction", "higher is worse: its reasons are for points above a baseline", true});
}

// R writes a gbm as a regression whose value is the bare sum of its trees. What predict() gives is
// in an OutputField, and so that is the score.
void take_prediction_of_gbm(Xml model, Prediction& prediction, Graph& graph) {
  const Xml tree = model.child("Segmentation").child("Segment").child("TreeModel");
  if (tree.find("algorithmName") != "gbm" || !prediction.probabilities.empty()) return;
  for (const pmml::NamedTerm& output : prediction.outputs) {
    if (output.term.type == pmml::Type::Text) continue;
    if (output.name.ends_with("LinkPrediction") || output.name == "GaussianPrediction")
      prediction.margins = {output.term.scalar};
    if (!output.name.ends_with("ResponsePrediction") && output.name != "GaussianPrediction")
      continue;
    prediction.value = output.term.scalar;
    graph.facts.push_back({"score", "from the output " + in_quotes(output.name)});
  }
}

// A file may scale or calibrate its prediction in an OutputField, which a user may well expect.
void announce_transformed_outputs(Xml model, const Prediction& prediction, Graph& graph) {
  std::set<std::string_view> transformed;
  for (const Xml field : model.child("Output").children("OutputField")) {
    if (field.find("feature") == "transformedValue") transformed.insert(field.get("name"));
  }
  std::vector<std::string> names;
  for (const pmml::NamedTerm& output : prediction.outputs) {
    if (output.is_final && output.term.scalar != prediction.value &&
        Scalars{output.term.scalar} != prediction.margins && transformed.contains(output.name))
      names.emplace_back(output.name);
  }
  if (names.empty()) return;
  graph.facts.push_back({"other outputs",
                         fmt::format("the score is the model's own prediction; the file goes on to "
                                     "compute {}, which can be asked for by name",
                                     list_in_quotes(names)),
                         true});
}

class OutputWriter {
 public:
  OutputWriter(pmml::Reading& reading, Graph& graph) : reading_(reading), graph_(graph) {}

  void write(const Prediction& prediction) {
    if (prediction.probabilities.empty())
      write_score({prediction.value}, prediction.margins, {});
    else
      write_classes(prediction);

    std::vector<std::string> codes;
    Scalars excesses;
    for (const auto& [code, excess] : prediction.reasons) {
      codes.emplace_back(code);
      excesses.push_back(excess);
    }
    if (!codes.empty()) offer(std::string(kReasonPoints), required(excesses), codes);

    std::vector<std::string> left_out(prediction.outputs_left_out.begin(),
                                      prediction.outputs_left_out.end());
    // Of two outputs with one name, as a chain may have, the later one counts.
    std::set<std::string_view> seen;
    std::vector<const pmml::NamedTerm*> named;
    for (const pmml::NamedTerm& output : std::views::reverse(prediction.outputs)) {
      if (output.is_final && seen.insert(output.name).second) named.push_back(&output);
    }
    for (const pmml::NamedTerm* output : std::views::reverse(named)) {
      if (output->term.source != pmml::Term::kNoSource)
        left_out.emplace_back(output->name);
      else
        offer(std::string(trim_space(output->name)), write_term(output->term));
    }
    if (!left_out.empty()) graph_.facts.push_back({"outputs left out", list_in_quotes(left_out)});
  }

 private:
  ValueId write_term(const pmml::Term& term) {
    return term.type == pmml::Type::Text ? reading_.texts.write(graph_, term)
                                         : reading_.graph.write({term.scalar});
  }

  // A row fails if any of them is missing.
  ValueId required(const Scalars& scalars) {
    const ValueId matrix = reading_.graph.write(scalars);
    if (std::ranges::all_of(scalars, [&](Scalar x) { return reading_.graph.is_present(x); }))
      return matrix;
    return add_reject_nan(graph_, matrix,
                          "the PMML model gives no result: a value that it needs is missing, or "
                          "fits none of its branches or bins");
  }

  // An OutputField whose name is taken gets an underscore after it.
  void offer(std::string name, ValueId value, std::vector<std::string> labels = {},
             OutputRole role = OutputRole::Other) {
    while (name.empty() || !names_.insert(name).second) name += "_";
    graph_.outputs.push_back({name, value, role, role != OutputRole::Score, std::move(labels)});
  }

  void write_score(const Scalars& scores, const Scalars& margins,
                   const std::vector<std::string>& labels) {
    const ValueId score = required(scores);
    offer("score", score, labels, OutputRole::Score);
    if (!margins.empty())
      offer("margin", margins == scores ? score : required(margins), labels, OutputRole::Margin);
  }

  void write_classes(const Prediction& prediction) {
    Scalars probabilities;
    Scalars margins;
    std::vector<std::string> labels;
    for (const int32_t place : prediction.classes.output_order()) {
      probabilities.push_back(prediction.probabilities[place]);
      labels.push_back(prediction.classes.names()[place]);
      if (!prediction.margins.empty()) margins.push_back(prediction.margins[place]);
    }
    if (labels.size() != 2) {
      write_score(probabilities, margins, labels);
    } else {
      if (!margins.empty()) margins.erase(margins.begin());
      write_score({probabilities[1]}, margins, {labels[1]});
      offer("probabilities", required(probabilities), labels);
      const bool is_plain =
          parse_scalar<double>(labels[1]) == 1 || equal_ignoring_case(labels[1], "true");
      graph_.facts.push_back(
          {"score", "the probability of the class " + in_quotes(labels[1]), !is_plain});
    }
    offer("label", write_term(reading_.texts.pick(prediction.value, prediction.classes.names())));
  }

  pmml::Reading& reading_;
  Graph& graph_;
  std::set<std::string> names_{"features", "categories"};
};

}  // namespace

bool is_pmml(std::string_view text) {
  const std::string_view start = trim_space(text.substr(0, 1 << 16));  // Comments may come first.
  return start.starts_with('<') &&
         (start.find("<PMML") != start.npos || start.find(":PMML") != start.npos);
}

Graph import_pmml(std::string_view text) {
  const pmml::XmlFile file(text);
  const Xml root = file.root();
  check_model(root.name() == "PMML", "the XML's root is {}, not PMML", excerpt(root.name()));
  const Xml model = find_model(root);
  const Xml transformations = root.child("TransformationDictionary");

  Graph graph;
  pmml::Reading reading(graph, std::ssize(text));
  for (const Xml function : transformations.children("DefineFunction"))
    reading.functions[function.get("name")] = function;
  pmml::Scope as_given(reading);
  pmml::Inputs inputs(root.required_child("DataDictionary"), model, as_given);
  pmml::Scope treated(reading, &as_given);
  treated.define_treated(model, true);
  pmml::Scope derived(reading, &treated);
  derived.define_derived(transformations);
  Prediction prediction = pmml::read_model(model, derived, true);

  describe(root, model, prediction, graph);
  take_prediction_of_gbm(model, prediction, graph);
  announce_transformed_outputs(model, prediction, graph);
  inputs.add_to(graph);
  OutputWriter(reading, graph).write(prediction);
  // The graph's forests have trees that the file lacks, and may each hold only some of its own.
  std::erase_if(graph.facts, [](const Fact& fact) { return fact.name == "trees"; });
  if (const int64_t trees = count_trees(model); trees > 0)
    graph.facts.push_back({"trees", std::to_string(trees)});
  return graph;
}

}  // namespace tael
