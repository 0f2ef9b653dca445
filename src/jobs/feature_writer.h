#pragma once

#include <deque>
#include <span>
#include <string>
#include <vector>

#include "decision/features/feature_set.h"
#include "jobs/value_writer.h"

namespace tael {

// Writes the features of a backfill: plain ones to tables, and the tensors of subgraphs and
// sequences as NAME.PART.npy, with a row for each of the tables' rows.
class FeatureWriter {
 public:
  struct Targets {
    std::vector<std::string> tables;  // As TableWriter takes them.
    std::string tensors;              // A folder, or empty.
  };
  // Rows on their way out. Each thread fills its own, and the writer takes them in order.
  struct Part {
    std::vector<TableWriter::Part> tables;
    std::vector<std::string> samples;  // By row, and then by subgraph and by sequence.
    std::vector<decision::Value> row;
  };

  // The features must outlive it.
  FeatureWriter(const decision::FeatureSet& features, const Targets& targets, const TableColumn& id,
                int64_t rows);

  Part make_part() const;
  // The values are by slot, as a frame has them.
  void add(std::string_view id, std::span<const decision::Value> values, Part& part) const;
  // Empties the part.
  void write(Part& part);
  void commit();

 private:
  struct TensorFile {
    explicit TensorFile(const std::string& path) : file(path) {}
    void add(const Tensor& row);

    OutputFile file;
    std::string waiting;
  };

  void open_tensors(const decision::FeatureSet& features, const std::string& folder, int64_t rows);

  std::vector<int32_t> column_slots_;
  std::deque<ValueWriter> tables_;

  std::vector<int32_t> sample_slots_;
  std::vector<decision::SubgraphExpander> subgraphs_;
  std::vector<const decision::Window*> sequences_;
  std::deque<TensorFile> tensors_;  // In the order in which a row's samples give them.
};

}  // namespace tael
