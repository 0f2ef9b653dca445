#include "cli/model_report.h"

#include <algorithm>
#include <map>

#include "base/strings.h"
#include "base/utf8.h"
#include "cli/json_writer.h"
#include "compress/layers.h"

namespace tael::cli {
namespace {

using Cells = std::vector<std::string>;

// "3 Gemm, 2 Relu", in the order of first appearance.
std::string count_kinds(const Cells& kinds, bool show_ones) {
  std::map<std::string, int64_t> counts;
  Cells parts;
  for (const std::string& kind : kinds) {
    if (counts[kind]++ == 0) parts.push_back(kind);
  }
  for (std::string& part : parts) {
    if (show_ones || counts[part] > 1) part = fmt::format("{} {}", counts[part], part);
  }
  return join(parts);
}

std::string_view role_name(OutputRole role) {
  return role == OutputRole::Score ? "score" : role == OutputRole::Margin ? "margin" : "";
}

std::string_view unknown_rule(const Column& column) {
  return column.unknown == UnknownCategory::Error ? "error" : "missing";
}

std::string describe_categories(const Column& column) {
  if (column.categories.empty()) return {};
  return fmt::format("the categories {}; any other is {}", list_in_quotes(column.categories),
                     column.unknown == UnknownCategory::Error ? "an error" : "taken as unknown");
}

std::string inputs_as_text(const Graph& graph) {
  std::vector<Cells> inputs;
  std::string columns;
  for (const Input& input : graph.inputs) {
    const bool is_one_column = input.columns.size() == 1 && (input.columns[0].name.empty() ||
                                                             input.columns[0].name == input.name);
    inputs.push_back({input.name, graph.describe(graph.type(input.value)),
                      is_one_column ? describe_categories(input.columns[0]) : ""});
    std::vector<Cells> rows;
    for (size_t i = 0; i < input.columns.size() && !is_one_column; ++i) {
      const Column& column = input.columns[i];
      if (column.name.empty() && column.categories.empty()) continue;
      rows.push_back({fmt::format("{:>3}", i + 1), column.name, describe_categories(column)});
    }
    if (!rows.empty()) columns += fmt::format("\nColumns of {}\n{}", input.name, aligned(rows));
  }
  return "\nInputs\n" + aligned(inputs) + columns;
}

std::string outputs_as_text(const Graph& graph) {
  std::vector<Cells> rows;
  for (const Output& output : graph.outputs) {
    Cells remarks;
    if (output.role == OutputRole::Score) remarks.emplace_back("what 'tael score' writes");
    if (output.role == OutputRole::Margin) remarks.emplace_back("what --raw gives");
    if (output.on_request) remarks.emplace_back("on request");
    if (!output.labels.empty()) remarks.push_back("classes " + list_in_quotes(output.labels));
    rows.push_back({output.name, graph.describe(graph.type(output.value)), join(remarks, "; ")});
  }
  return "\nOutputs\n" + aligned(rows);
}

std::string steps_as_text(const ModelReport& report) {
  Cells kinds;
  for (const SourceLayer& layer : report.graph.source_layers) kinds.push_back(layer.kind);
  std::vector<Cells> rows = {{"  #", "kernel", "output", "layers", "name"}};
  for (const StepInfo& step : report.steps) {
    rows.push_back({fmt::format("{:>3}", rows.size()), marked_kernel(step),
                    report.graph.describe(step.output), count_kinds(step.layers, false),
                    step.name});
  }
  return fmt::format("\nBefore fusion: {}\n  {}\n\nAfter fusion: {}\n{}",
                     counted(std::ssize(kinds), "layer"), count_kinds(kinds, true),
                     counted(std::ssize(report.steps), "step"), aligned(rows));
}

std::string precisions_as_text(const Graph& graph) {
  std::vector<Cells> rows;
  for (const compress::Layer& layer : compress::find_layers(graph)) {
    rows.push_back({std::string(compress::precision_name(layer.precision)),
                    layer.is_table ? "table" : "product",
                    fmt::format("{}x{}", layer.rows, layer.width), layer.name});
  }
  return rows.empty() ? "" : "\nPrecision of each layer\n" + aligned(rows);
}

std::string tuning_as_text(const Graph& graph) {
  std::vector<Cells> rows;
  rows.reserve(graph.tuning.size());
  for (const TunedChoice& choice : graph.tuning)
    rows.push_back({choice.hardware, choice.question, choice.answer});
  return rows.empty() ? "" : "\nTuning\n" + aligned(rows);
}

std::string memory_as_text(const ModelReport& report) {
  Cells extents;
  for (size_t i = 0; i < report.symbols.size(); ++i)
    extents.push_back(fmt::format("{} {}", report.graph.symbols[i], report.symbols[i]));
  return "\nMemory\n" + aligned({{"weights", format_bytes(report.memory.weight_bytes)},
                                 {"scratch", format_bytes(report.memory.scratch_bytes),
                                  "for each thread, at " + join(extents)}});
}

template <class Range, class Describe>
std::string json_list(const Range& items, const Describe& describe) {
  Cells elements;
  elements.reserve(items.size());
  for (const auto& item : items) elements.push_back(describe(item));
  return json_array(elements);
}

// An extent that varies is its formula, as text.
std::string shape_as_json(const Graph& graph, const TensorType& type) {
  return json_list(type.dims, [&](const Dim& dim) {
    const std::string text = dim.to_string(graph.symbols);
    return dim.is_constant() ? text : json_string(text);
  });
}

std::string column_as_json(const Column& column) {
  if (column.categories.empty()) return json_object({{"name", json_string(column.name)}});
  return json_object({{"name", json_string(column.name)},
                      {"categories", json_strings(column.categories)},
                      {"unknown", json_string(unknown_rule(column))}});
}

}  // namespace

std::string aligned(const std::vector<Cells>& rows) {
  const auto width_of = [](const std::string& cell) { return to_utf32(cell).size(); };
  std::vector<size_t> widths;
  for (const Cells& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], width_of(row[i]));
  }
  std::string text;
  for (const Cells& row : rows) {
    for (size_t i = 0; i < row.size(); ++i)
      text.append("  ").append(row[i]).append(widths[i] - width_of(row[i]), ' ');
    text.erase(text.find_last_not_of(' ') + 1) += '\n';
  }
  return text;
}

std::string marked_kernel(const StepInfo& step) {
  return step.kernel + (step.is_tuned ? "" : " (no tuned kernel)");
}

std::string report_as_text(const ModelReport& report) {
  std::vector<Cells> facts = {{"format", report.graph.format}};
  for (const Fact& fact : report.graph.facts) facts.push_back({fact.name, fact.text});
  facts.push_back({"device", report.device});
  facts.push_back({"batching", report.batches_rows ? "any number of rows, each computed alone"
                                                   : "none: calls cannot be split or merged"});
  return report.path + "\n" + aligned(facts) + inputs_as_text(report.graph) +
         outputs_as_text(report.graph) + precisions_as_text(report.graph) + steps_as_text(report) +
         tuning_as_text(report.graph) + memory_as_text(report);
}

std::string report_as_json(const ModelReport& report) {
  const Graph& graph = report.graph;
  const auto typed = [&](const std::string& name, const TensorType& type,
                         std::vector<JsonMember> members) {
    members.insert(members.begin(), {{"name", json_string(name)},
                                     {"type", json_string(dtype_name(type.dtype))},
                                     {"shape", shape_as_json(graph, type)}});
    return json_object(members);
  };
  const auto input = [&](const Input& each) {
    return typed(each.name, graph.type(each.value),
                 {{"columns", json_list(each.columns, column_as_json)}});
  };
  const auto output = [&](const Output& each) {
    return typed(
        each.name, graph.type(each.value),
        {{"role", each.role == OutputRole::Other ? "null" : json_string(role_name(each.role))},
         {"on_request", json_bool(each.on_request)},
         {"classes", json_strings(each.labels)}});
  };
  const auto layer = [](const SourceLayer& each) {
    return json_object({{"name", json_string(each.name)}, {"kind", json_string(each.kind)}});
  };
  const auto step = [&](const StepInfo& each) {
    return typed(each.name, each.output,
                 {{"kernel", json_string(each.kernel)},
                  {"tuned", json_bool(each.is_tuned)},
                  {"layers", json_strings(each.layers)}});
  };
  const auto choice = [](const TunedChoice& each) {
    return json_object({{"hardware", json_string(each.hardware)},
                        {"question", json_string(each.question)},
                        {"answer", json_string(each.answer)}});
  };
  std::vector<JsonMember> precisions;
  for (const compress::Layer& each : compress::find_layers(graph))
    precisions.push_back({each.name, json_string(compress::precision_name(each.precision))});
  std::vector<JsonMember> facts;
  facts.reserve(graph.facts.size());
  for (const Fact& fact : graph.facts) facts.push_back({fact.name, json_string(fact.text)});

  return json_object({
             {"model", json_string(report.path)},
             {"format", json_string(graph.format)},
             {"facts", json_object(facts)},
             {"device", json_string(report.device)},
             {"batches_rows", json_bool(report.batches_rows)},
             {"inputs", json_list(graph.inputs, input)},
             {"outputs", json_list(graph.outputs, output)},
             {"layers", json_list(graph.source_layers, layer)},
             {"precisions", json_object(precisions)},
             {"steps", json_list(report.steps, step)},
             {"tuning", json_list(graph.tuning, choice)},
             {"memory",
              json_object({{"batch", std::to_string(report.symbols[kBatchSymbol])},
                           {"weight_bytes", std::to_string(report.memory.weight_bytes)},
                           {"scratch_bytes", std::to_string(report.memory.scratch_bytes)}})},
         }) +
         "\n";
}

}  // namespace tael::cli
