#include <algorithm>

#include "import/pmml/arithmetic.h"
#include "import/pmml/models.h"

namespace tael::pmml {
namespace {

struct Segment {
  Xml xml;
  Xml model;
  double weight = 1;
  Scalar runs{};  // 1 where its predicate is true, and 0 anywhere else.
  Prediction prediction;
};

class Ensemble {
 public:
  Ensemble(Xml model, Scope& scope)
      : model_(model),
        element_(model.child("Segmentation")),
        scope_(scope),
        graph_(scope.graph),
        missing_(graph_.constant(kMissing)) {
    if (!element_) model.refuse("a composition without a Segmentation");
    method_ = element_.get("multipleModelMethod");
    if (method_.starts_with("x-")) method_.remove_prefix(2);
    treatment_ = element_.get("missingPredictionTreatment",
                              element_.get("x-missingPredictionTreatment", "continue"));
    for (const Xml xml : element_.children("Segment")) {
      if (xml.child("VariableWeight")) xml.refuse("a VariableWeight");
      const std::vector<Xml> parts = xml.children();
      xml.check(parts.size() == 2, "expected a predicate and a model");
      segments_.push_back(
          {xml, parts[1], method_.starts_with("weighted") ? xml.number("weight", 1) : 1});
    }
    element_.check(!segments_.empty(), "it has no Segment");
  }

  Prediction read(std::map<std::string_view, Prediction>& by_id) {
    const bool selects = method_ == "selectFirst" || method_ == "modelChain";
    const bool classifies = is_classifier(model_);
    const bool votes = method_ == "majorityVote" || method_ == "weightedMajorityVote";
    const bool adds = method_ == "sum" || method_ == "weightedSum";
    if (!selects && method_ != "average" && method_ != "weightedAverage" && method_ != "median" &&
        !(classifies ? votes : adds))
      element_.refuse_value("multipleModelMethod");
    if (classifies) classes_ = Classes(model_, scope_.reading);
    if (!selects && is_forest()) return read_forest(votes, adds);

    for (Segment& segment : segments_) {
      const Scalar truth = read_predicate_of(segment.xml, scope_).truth(graph_);
      segment.runs = graph_.compute([](Expr t) { return t > kUnknown; }, truth);
      segment.prediction = read_model(segment.model, scope_);
      if (method_ == "modelChain") pass_on_outputs(segment);
      if (selects && segment.xml.find("id")) by_id[segment.xml.get("id")] = segment.prediction;
    }
    return selects ? select_one() : combine(votes, adds);
  }

 private:
  // Whether all the segments are plain trees that can add to the same sums.
  bool is_forest() const {
    return method_ != "median" && treatment_ != "skipSegment" &&
           std::ranges::all_of(segments_, [&](const Segment& segment) {
             const Xml tree = segment.model;
             return segment.xml.child("True") && tree.name() == "TreeModel" &&
                    !tree.child("Targets") && takes_one_path(tree) &&
                    is_classifier(tree) == is_classifier(model_);
           });
  }

  Prediction read_forest(bool votes, bool adds) {
    const bool classifies = classes_.size() > 0;
    const LeafValue kind = !classifies ? LeafValue::Score
                           : votes     ? LeafValue::Vote
                                       : LeafValue::Probabilities;
    std::vector<ValuedTree> trees;
    double total = 0;
    for (const Segment& segment : segments_) {
      in_scope_of(segment.model, scope_, false, [&](Scope& inner) {
        trees.push_back(read_tree(segment.model, kind, classes_, inner));
      });
      for (double& value : trees.back().values) value *= segment.weight;
      total += segment.weight;
    }
    element_.check(adds || total > 0, "its weights add up to {}", total);
    Scalars sums = sum_trees(std::move(trees), leaf_width(classes_), graph_);
    if (!adds) sums = leaf_shares(sums, total, classes_, graph_);
    return classifies ? classification(classes_, sums, graph_)
                      : Prediction{.value = sums[0], .margins = sums};
  }

  void pass_on_outputs(Segment& segment) {
    for (NamedTerm& output : segment.prediction.outputs) {
      output.term.scalar = either(graph_, segment.runs, output.term.scalar, missing_);
      if (!graph_.constant_value(output.term.scalar)) output.term.literal.reset();
      scope_.define(output.name, output.term);
    }
    for (const std::string_view name : segment.prediction.outputs_left_out) {
      scope_.define_refused(name, {ErrorCode::Unsupported,
                                   fmt::format("a later segment reads the OutputField {}, whose "
                                               "feature or function is not supported",
                                               in_quotes(name))});
    }
  }

  // Gives a segment's prediction the ensemble's classes.
  void align(Segment& segment) {
    Prediction& own = segment.prediction;
    segment.model.check(own.probabilities.empty() == (classes_.size() == 0),
                        "its functionName is not that of the model around it");
    if (own.classes.names() == classes_.names()) return;
    graph_.spend(classes_.size());
    Scalars probabilities(classes_.size(), missing_with(graph_, graph_.constant(0), own.value));
    Scalars margins(classes_.size());
    std::vector<double> places;
    for (int32_t i = 0; i < own.classes.size(); ++i) {
      const int32_t place = classes_.place_of(own.classes.names()[i], segment.model);
      places.push_back(place);
      probabilities[place] = own.probabilities[i];
      if (!own.margins.empty()) margins[place] = own.margins[i];
    }
    if (own.margins.size() != margins.size()) margins.clear();
    own.value = graph_.pick(own.value, places);
    own.probabilities = std::move(probabilities);
    own.margins = std::move(margins);
  }

  // The first segment that runs or, in a chain, the last.
  Prediction select_one() {
    const bool is_chain = method_ == "modelChain";
    const bool skips = treatment_ == "skipSegment";
    std::vector<Segment*> order;
    for (Segment& segment : segments_) order.push_back(&segment);
    if (is_chain) std::ranges::reverse(order);
    std::vector<Prediction*> candidates;
    Scalars places;
    for (Segment* segment : order) {
      // A segment of the other kind can only be a step of the chain.
      if (is_chain && segment != order.front() &&
          segment->prediction.probabilities.empty() != (classes_.size() == 0))
        break;
      align(*segment);
      Scalar runs = segment->runs;
      if (skips && !is_chain) runs = missing_with(graph_, runs, segment->prediction.value);
      places.push_back(either(graph_, runs, graph_.constant(static_cast<double>(places.size())),
                              graph_.constant(kInfinity)));
      candidates.push_back(&segment->prediction);
      if (graph_.constant_value(runs) == 1) break;
    }
    const bool is_settled = graph_.constant_value(places.front()) == 0;
    Prediction result =
        is_settled ? *candidates.front() : select_among(candidates, fold(graph_, places, minimum));
    result.classes = classes_;
    if (!is_chain) return result;

    result.outputs.clear();
    result.outputs_left_out.clear();
    Scalars steps;
    for (const Segment& segment : segments_) {
      const Prediction& step = segment.prediction;
      std::ranges::copy(step.outputs, std::back_inserter(result.outputs));
      std::ranges::copy(step.outputs_left_out, std::back_inserter(result.outputs_left_out));
      const Scalar sign = step.probabilities.empty() ? step.value : step.probabilities.back();
      if (treatment_ == "returnMissing" && &segment != &segments_.back() &&
          !graph_.is_present(sign))
        steps.push_back(either(graph_, segment.runs, sign, graph_.constant(0)));
    }
    if (!steps.empty()) lose_result_with(sum(graph_, steps), result);
    return result;
  }

  void lose_result_with(Scalar other, Prediction& result) {
    result.value = missing_with(graph_, result.value, other);
    for (Scalars* list : {&result.probabilities, &result.margins}) {
      for (Scalar& each : *list) each = missing_with(graph_, each, other);
    }
  }

  Prediction select_among(std::span<Prediction* const> candidates, Scalar place) {
    const auto chosen = [&](const auto& part_of) {
      Scalars parts;
      for (const Prediction* each : candidates) parts.push_back(part_of(*each));
      return choose(graph_, place, parts);
    };
    const Prediction& first = *candidates.front();
    const auto all = [&](const auto& test) {
      return std::ranges::all_of(candidates, [&](const Prediction* each) { return test(*each); });
    };
    Prediction result{.value = chosen([](const Prediction& each) { return each.value; })};
    for (size_t i = 0; i < first.probabilities.size(); ++i)
      result.probabilities.push_back(
          chosen([&](const Prediction& each) { return each.probabilities[i]; }));
    if (all([](const Prediction& each) { return !each.margins.empty(); })) {
      for (size_t i = 0; i < first.margins.size(); ++i)
        result.margins.push_back(chosen([&](const Prediction& each) { return each.margins[i]; }));
    }
    result.higher_is_worse = first.higher_is_worse;
    result.is_points = all([&](const Prediction& each) {
      return each.is_points && each.higher_is_worse == first.higher_is_worse;
    });
    const bool has_reasons =
        result.is_points && all([](const Prediction& each) { return !each.reasons.empty(); });

    std::map<std::string_view, Scalars> points;  // By code and candidate.
    std::map<std::string_view, std::pair<NamedTerm, Scalars>> outputs;
    for (size_t i = 0; i < candidates.size(); ++i) {
      const Prediction& each = *candidates[i];
      graph_.spend(std::ssize(candidates) * (std::ssize(each.reasons) + std::ssize(each.outputs)));
      for (const auto& [code, excess] : each.reasons) {
        if (!has_reasons) break;
        const auto [entry, is_new] =
            points.try_emplace(code, candidates.size(), graph_.constant(0));
        entry->second[i] = excess;
        if (is_new) result.reasons.emplace_back(code, Scalar{});
      }
      for (const NamedTerm& output : each.outputs) {
        auto& [merged, parts] =
            outputs.try_emplace(output.name, output, Scalars(candidates.size(), missing_))
                .first->second;
        element_.check((merged.term.type == Type::Text) == (output.term.type == Type::Text),
                       "its segments give the output {} different types", in_quotes(output.name));
        merged.term = scope_.texts.merged({}, merged.term, output.term);
        parts[i] = output.term.scalar;
      }
    }
    for (auto& [code, excess] : result.reasons) excess = choose(graph_, place, points[code]);
    for (auto& [name, entry] : outputs) {
      result.outputs.push_back(entry.first);
      result.outputs.back().term.scalar = choose(graph_, place, entry.second);
    }
    return result;
  }

  // Any other sum, average, vote or median.
  Prediction combine(bool votes, bool adds) {
    const bool skips = treatment_ == "skipSegment";
    const auto is_missing = [](Expr x) { return is_nan(x); };
    const Scalar zero = graph_.constant(0);
    std::vector<Scalars> parts(std::max(classes_.size(), 1));  // By class and segment.
    Scalars weights;
    Scalars lost_weights;  // Of the segments that run and give no result.
    for (Segment& segment : segments_) {
      align(segment);
      const Prediction& own = segment.prediction;
      const Scalar sign = own.probabilities.empty() ? own.value : own.probabilities.back();
      const Scalar weight = either(graph_, segment.runs, graph_.constant(segment.weight), zero);
      const Scalar lacks = graph_.is_present(sign) ? zero : graph_.compute(is_missing, sign);
      const Scalar counts = either(graph_, lacks, zero, segment.runs);
      weights.push_back(either(graph_, lacks, zero, weight));
      lost_weights.push_back(either(graph_, lacks, weight, zero));
      for (size_t i = 0; i < parts.size(); ++i) {
        Scalar part =
            votes ? graph_.compute([](Expr a, Expr b) { return equal(a, b); }, own.value, i * 1.0)
            : own.probabilities.empty() ? own.value
                                        : own.probabilities[i];
        if (segment.weight != 1)
          part = graph_.compute([](Expr a, Expr b) { return a * b; }, part, segment.weight);
        parts[i].push_back(either(graph_, counts, part, method_ == "median" ? missing_ : zero));
      }
    }
    const Scalar total = sum(graph_, weights);
    const auto usable = [](Expr kept, Expr lost, Expr most) {
      return (!equal(kept, kept.like(0))) & (abs(lost) <= abs(kept + lost) * most);
    };
    const Scalar has_result = graph_.compute(usable, total, sum(graph_, lost_weights),
                                             skips ? element_.number("missingThreshold", 1) : 0);
    Scalars results;
    for (const Scalars& each : parts) {
      Scalar result = method_ == "median" ? median(graph_, each) : sum(graph_, each);
      if (!adds && method_ != "median")
        result = graph_.compute([](Expr a, Expr b) { return a / b; }, result, total);
      results.push_back(either(graph_, has_result, result, missing_));
    }
    return classes_.size() > 0 ? classification(classes_, results, graph_)
                               : Prediction{.value = results[0], .margins = results};
  }

  Xml model_;
  Xml element_;
  Scope& scope_;
  ScalarGraph& graph_;
  Scalar missing_;
  std::string_view method_;
  std::string_view treatment_;
  Classes classes_;
  std::vector<Segment> segments_;
};

}  // namespace

Prediction read_mining_model(Xml model, Scope& scope,
                             std::map<std::string_view, Prediction>& segments) {
  return Ensemble(model, scope).read(segments);
}

}  // namespace tael::pmml
