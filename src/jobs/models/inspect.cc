#include "jobs/models/inspect.h"

#include <algorithm>
#include <map>

#include "base/strings.h"
#include "base/utf8.h"
#include "compiler/row_layout.h"
#include "compress/layers.h"
#include "engine/engine.h"
#include "jobs/sample_rows.h"
#include "json/writer.h"

namespace tael {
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

// A list of objects, each of which has the members that `describe` writes.
template <class Range, class Describe>
void write_objects(JsonWriter& json, std::string_view key, const Range& items,
                   const Describe& describe) {
  json.key(key).begin_array();
  for (const auto& item : items) {
    json.begin_object();
    describe(item);
    json.end_object();
  }
  json.end_array();
}

// An extent that varies is its formula, as text.
void write_tensor(JsonWriter& json, const Graph& graph, const std::string& name,
                  const TensorType& type) {
  json.member("name", name).member("type", dtype_name(type.dtype)).key("shape").begin_array();
  for (const Dim& dim : type.dims) {
    if (dim.is_constant())
      json.value(dim.constant());
    else
      json.value(dim.to_string(graph.symbols));
  }
  json.end_array();
}

void write_ports(JsonWriter& json, const Graph& graph) {
  write_objects(json, "inputs", graph.inputs, [&](const Input& input) {
    write_tensor(json, graph, input.name, graph.type(input.value));
    write_objects(json, "columns", input.columns, [&](const Column& column) {
      json.member("name", column.name);
      if (!column.categories.empty())
        json.key("categories").array(column.categories).member("unknown", unknown_rule(column));
    });
  });
  write_objects(json, "outputs", graph.outputs, [&](const Output& output) {
    write_tensor(json, graph, output.name, graph.type(output.value));
    if (output.role == OutputRole::Other)
      json.key("role").raw("null");
    else
      json.member("role", role_name(output.role));
    json.member("on_request", output.on_request).key("classes").array(output.labels);
  });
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

ModelReport inspect_model(Graph graph, const std::string& name, const Backend& backend,
                          int64_t batch, int64_t length) {
  ModelReport report{.path = name, .graph = std::move(graph)};
  at_place(name, [&] {
    const Engine engine(report.graph, backend);
    report.device = engine.device_description();
    report.batches_rows = engine.batches_rows();
    report.steps = engine.program().steps();
    report.symbols = sample_symbols(engine.graph(), batch, length);
    report.memory = engine.program().memory_use(report.symbols);
  });
  return report;
}

std::string report_as_text(const ModelReport& report) {
  std::vector<Cells> facts = {{"format", report.graph.format}};
  for (const Fact& fact : report.graph.facts) facts.push_back({fact.name, fact.text});
  facts.push_back({"device", report.device});
  facts.push_back({"batching", report.batches_rows
                                   ? "any number of rows, each computed alone"
                                   : "none: calls cannot be split or merged, since " +
                                         why_rows_are_not_alone(report.graph)});
  return report.path + "\n" + aligned(facts) + inputs_as_text(report.graph) +
         outputs_as_text(report.graph) + precisions_as_text(report.graph) + steps_as_text(report) +
         tuning_as_text(report.graph) + memory_as_text(report);
}

std::string report_as_json(const ModelReport& report) {
  const Graph& graph = report.graph;
  std::string text;
  JsonWriter json(text);
  json.begin_object().member("model", report.path).member("format", graph.format);
  json.key("facts").begin_object();
  for (const Fact& fact : graph.facts) json.member(fact.name, fact.text);
  json.end_object().member("device", report.device).member("batches_rows", report.batches_rows);
  write_ports(json, graph);
  write_objects(json, "layers", graph.source_layers, [&](const SourceLayer& layer) {
    json.member("name", layer.name).member("kind", layer.kind);
  });
  json.key("precisions").begin_object();
  for (const compress::Layer& layer : compress::find_layers(graph))
    json.member(layer.name, compress::precision_name(layer.precision));
  json.end_object();
  write_objects(json, "steps", report.steps, [&](const StepInfo& step) {
    write_tensor(json, graph, step.name, step.output);
    json.member("kernel", step.kernel)
        .member("tuned", step.is_tuned)
        .key("layers")
        .array(step.layers);
  });
  write_objects(json, "tuning", graph.tuning, [&](const TunedChoice& choice) {
    json.member("hardware", choice.hardware)
        .member("question", choice.question)
        .member("answer", choice.answer);
  });
  json.key("memory").begin_object().member("batch", report.symbols[kBatchSymbol]);
  json.member("weight_bytes", report.memory.weight_bytes)
      .member("scratch_bytes", report.memory.scratch_bytes);
  json.end_object().end_object();
  return text + "\n";
}

}  // namespace tael
