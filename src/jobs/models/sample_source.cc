#include "jobs/models/sample_source.h"

#include <algorithm>
#include <cmath>

#include "compress/scores.h"
#include "jobs/models/file_scorer.h"
#include "jobs/models/label_power.h"
#include "jobs/tensor_inputs.h"
#include "table/convert.h"
#include "table/npy.h"

namespace tael {
namespace {

constexpr int64_t kMostSampleRows = 200'000;
constexpr int64_t kMostSampleBytes = 1 << 30;

// Keeps every row until there are too many, then every second, and so on.
class RowCollector {
 public:
  explicit RowCollector(const RowSchema& schema)
      : schema_(schema),
        most_(std::clamp<int64_t>(kMostSampleBytes / schema.row_bytes(), 64, kMostSampleRows)) {}

  // Takes a batch of one row.
  void add(std::span<const TensorView> inputs, const std::string& label) {
    if (seen_++ % spacing_ != 0) return;
    Row& row = rows_.emplace_back(label);
    for (const TensorView& input : inputs) row.inputs.push_back(Tensor::copy_of(input));
    if (std::ssize(rows_) <= most_) return;
    for (size_t kept = 1; 2 * kept < rows_.size(); ++kept) rows_[kept] = std::move(rows_[2 * kept]);
    rows_.resize((rows_.size() + 1) / 2);
    spacing_ *= 2;
  }

  int64_t spacing() const { return spacing_; }

  compress::Sample finish(std::vector<std::string>& labels) const {
    compress::Sample sample;
    for (const RowSchema::Slot& slot : schema_.slots()) {
      Shape shape = slot.row_shape;
      if (shape.rank() == 0 || shape[0] != 1)
        fail(ErrorCode::Unsupported, "every input must have a first axis that counts rows");
      shape[0] = std::ssize(rows_);
      const Tensor all(slot.dtype, shape);
      std::byte* next = all.buffer().data();
      for (const Row& row : rows_)
        next = std::ranges::copy(row.inputs[sample.inputs.size()].buffer().bytes(), next).out;
      sample.inputs.push_back(slot.dtype == DType::String ? Tensor::copy_of(all.view()) : all);
    }
    for (const Row& row : rows_) labels.push_back(row.label);
    return sample;
  }

 private:
  struct Row {
    std::string label;
    std::vector<Tensor> inputs;
  };

  const RowSchema& schema_;
  int64_t most_;
  int64_t seen_ = 0;
  int64_t spacing_ = 1;
  std::vector<Row> rows_;
};

}  // namespace

bool SampleSource::names_tensors(const Graph& graph) const {
  const auto is_named = [&](const Input& input) { return data[0].starts_with(input.name + "="); };
  if (data.size() > 1 || std::ranges::any_of(graph.inputs, is_named)) return true;
  return data[0].ends_with(".npy") && graph.inputs.size() == 1 &&
         (label.ends_with(".npy") || graph.type(graph.inputs[0].value).rank() > 2 ||
          graph.symbols.size() > 1);
}

std::vector<std::string> SampleSource::paths(const Graph& graph) const {
  if (data.empty() || !names_tensors(graph)) return data;
  std::vector<std::string> all = input_paths(graph, data, setting_name("--data"));
  if (!label.empty()) all.push_back(label);
  return all;
}

compress::Sample SampleSource::read_table(const Graph& graph, std::vector<std::string>& labels,
                                          const Notify& notify) const {
  const RowSchema schema(graph);
  const TableOptions options = table.resolve(id, label);
  const std::string name = table_name(data[0]);
  return at_place(name, [&] {
    const std::unique_ptr<Table> file = open_table(data[0], schema, options);
    RowReader reader(*file, schema);
    RowCollector rows(schema);
    for (Block block; file->read(block);) {
      for (reader.start(block); reader.read(1);) {
        if (!reader.problem().empty()) fail(ErrorCode::InvalidArgument, "{}", reader.problem());
        if (!reader.rows().empty()) rows.add(reader.tensors(), reader.rows()[0].label);
      }
    }
    notify_of_remarks(name, *file, reader.remarks(), notify);
    if (rows.spacing() > 1) notify(fmt::format("{}: using 1 row in {}", name, rows.spacing()));
    return rows.finish(labels);
  });
}

compress::Sample SampleSource::read_tensors(const Graph& graph,
                                            std::vector<std::string>& labels) const {
  if (!id.empty())
    fail(ErrorCode::InvalidArgument, "{} is for a table, and {} gives tensors",
         setting_name("--id"), setting_name("--data"));
  const std::vector<std::string> files = paths(graph);
  std::vector<Tensor> tensors = read_inputs(files);
  for (size_t at = 0; at < files.size(); ++at) {
    const Shape& shape = tensors[at].shape();
    const bool is_labels = at == graph.inputs.size();
    if (shape.rank() == 0 || shape[0] != tensors[0].shape()[0] ||
        (is_labels && shape.elements() != shape[0])) {
      fail(ErrorCode::InvalidArgument,
           "{} has the shape {}; the first axis of every file must count the same rows, and a row "
           "has one label",
           files[at], format_shape(shape));
    }
  }
  if (!label.empty()) {
    const TensorView given = tensors.back().view();
    for (int64_t row = 0; row < given.shape[0]; ++row) {
      labels.push_back(given.dtype == DType::String
                           ? std::string(given.values<std::string_view>()[row])
                           : fmt::format("{}", static_cast<double>(number_at(given, row))));
    }
    tensors.pop_back();
  }
  convert_inputs(graph, tensors);
  return {tensors};
}

compress::Sample SampleSource::read_memory(std::vector<std::string>& labels,
                                           const Notify& notify) const {
  const compress::Sample all{inputs_in_memory};
  for (const Tensor& input : all.inputs) {
    if (input.shape().rank() == 0 || input.shape()[0] != all.rows())
      fail(ErrorCode::InvalidArgument, "the first axis of every input must count the same rows");
  }
  if (!labels_in_memory.empty() && std::ssize(labels_in_memory) != all.rows()) {
    fail(ErrorCode::InvalidArgument, "there are {} for {}",
         counted(std::ssize(labels_in_memory), "label"), counted(all.rows(), "row"));
  }
  const int64_t spacing = 1 + (all.rows() - 1) / kMostSampleRows;
  if (spacing > 1) notify(fmt::format("using 1 row in {}", spacing));
  std::vector<int64_t> kept;
  for (int64_t row = 0; row < all.rows(); row += spacing) {
    kept.push_back(row);
    if (!labels_in_memory.empty()) labels.push_back(labels_in_memory[row]);
  }
  return spacing > 1 ? all.subset(kept) : all;
}

// Empty, with a message, for labels that are no classes, such as the targets of a regression.
std::vector<double> SampleSource::classes_of(const Graph& graph,
                                             std::span<const std::string> labels,
                                             const Notify& notify) const {
  const Output& output = compress::score_output(graph);
  const std::vector<int64_t> ones(graph.symbols.size(), 1);
  const int64_t count = std::max<int64_t>(product(graph.type(output.value).dims).evaluate(ones), 2);
  std::vector<double> classes;
  for (const std::string& text : labels) {
    const std::optional<int64_t> found = class_of_label(text, positive, output.labels, count);
    if (!found && !text.empty() && !means_missing(text)) {
      notify(
          fmt::format("the label {} is not a class from 0 to {}, so the gate has no AUC, KS or "
                      "accuracy; {} names one of two",
                      in_quotes(text), count - 1, setting_name("--positive")));
      return {};
    }
    classes.push_back(found ? static_cast<double>(*found) : NAN);
  }
  return classes;
}

std::optional<compress::Sample> SampleSource::read(const Graph& graph, const Notify& notify) const {
  if (!given()) {
    if (!id.empty() || !label.empty() || !positive.empty())
      fail(ErrorCode::InvalidArgument, "{}, {} and {} describe {}, so add that",
           setting_name("--id"), setting_name("--label"), setting_name("--positive"),
           setting_name("--data"));
    return std::nullopt;
  }
  std::vector<std::string> labels;
  compress::Sample sample = data.empty()           ? read_memory(labels, notify)
                            : names_tensors(graph) ? read_tensors(graph, labels)
                                                   : read_table(graph, labels, notify);
  if (!label.empty() || !labels_in_memory.empty())
    sample.labels = classes_of(graph, labels, notify);
  return sample;
}

}  // namespace tael
