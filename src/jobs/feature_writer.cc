#include "jobs/feature_writer.h"

#include <filesystem>

#include "decision/features/sequence.h"
#include "table/npy.h"

namespace tael {

FeatureWriter::FeatureWriter(const decision::FeatureSet& features, const Targets& targets,
                             const TableColumn& id, int64_t rows) {
  std::vector<ValueColumn> columns;
  for (const decision::FeatureSet::Feature& feature : features.listed) {
    if (feature.is_tensors) continue;
    column_slots_.push_back(feature.slot);
    columns.push_back({feature.name, feature.type});
  }
  if (!targets.tensors.empty()) open_tensors(features, targets.tensors, rows);
  for (const std::string& path : targets.tables) tables_.emplace_back(path, id, columns);
}

void FeatureWriter::open_tensors(const decision::FeatureSet& features, const std::string& folder,
                                 int64_t rows) {
  std::error_code left_to_the_files;
  std::filesystem::create_directories(folder, left_to_the_files);
  const auto open = [&](const std::string& name, const Shape& shape) {
    const std::string path = std::filesystem::path(folder) / (name + ".npy");
    write_npy_header(DType::F32, shape, tensors_.emplace_back(path).file);
  };
  for (const decision::Subgraph& subgraph : features.subgraphs) {
    sample_slots_.push_back(subgraph.slot);
    subgraphs_.emplace_back(subgraph);
    open(subgraph.name + ".nodes", {rows, subgraph.shape.slots(), subgraph.shape.width});
    open(subgraph.name + ".mask", {rows, subgraph.shape.slots()});
  }
  for (const decision::Window& window : features.windows) {
    if (!window.sequence) continue;
    sample_slots_.push_back(window.slot);
    sequences_.push_back(&window);
    open(window.name + ".values", {rows, window.sequence->events, window.sequence->columns});
    open(window.name + ".ages", {rows, window.sequence->events});
    open(window.name + ".mask", {rows, window.sequence->events});
  }
}

FeatureWriter::Part FeatureWriter::make_part() const {
  Part part;
  for (const ValueWriter& table : tables_) part.tables.push_back(table.make_part());
  part.row.resize(column_slots_.size());
  return part;
}

void FeatureWriter::add(std::string_view id, std::span<const decision::Value> values,
                        Part& part) const {
  for (size_t i = 0; i < column_slots_.size(); ++i) part.row[i] = values[column_slots_[i]];
  for (TableWriter::Part& table : part.tables) ValueWriter::add_row(id, part.row, table);
  for (const int32_t slot : sample_slots_)
    part.samples.emplace_back(values[slot].is_present() ? values[slot].string() : "");
}

// The tensors are made one at a time, as they are far larger than their samples.
void FeatureWriter::write(Part& part) {
  for (size_t i = 0; i < tables_.size(); ++i) tables_[i].write(part.tables[i]);
  for (auto sample = part.samples.begin(); sample != part.samples.end();) {
    auto file = tensors_.begin();
    for (decision::SubgraphExpander& subgraph : subgraphs_) {
      subgraph.expand(*sample++);
      for (const Tensor* tensor : {&subgraph.nodes(), &subgraph.mask()}) (file++)->add(*tensor);
    }
    for (const decision::Window* window : sequences_) {
      const std::string& text = *sample++;
      const decision::Value value =
          text.empty() ? decision::Value() : decision::Value::of_string(text);
      const auto [values, ages, mask] = sequence_tensors(*window, value).value();
      for (const Tensor* tensor : {&values, &ages, &mask}) (file++)->add(*tensor);
    }
  }
  part.samples.clear();
}

void FeatureWriter::TensorFile::add(const Tensor& row) {
  constexpr size_t kBytesInWrite = 1 << 18;
  if ((waiting += row.buffer().text()).size() < kBytesInWrite) return;
  file.write(waiting);
  waiting.clear();
}

void FeatureWriter::commit() {
  for (TensorFile& tensor : tensors_) {
    tensor.file.write(tensor.waiting);
    tensor.file.commit();
  }
  for (ValueWriter& table : tables_) table.commit();
}

}  // namespace tael
