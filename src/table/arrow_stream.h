#pragma once

#include <memory>
#include <vector>

#include "table/arrow_data.h"

// Arrow's C stream interface, by which data frames of polars, pyarrow and others come and go.

namespace tael {

// Takes the stream over. Its rows count from 0, as positions in a data frame do. `rows` is how many
// it has, or negative if that is unknown.
std::unique_ptr<BatchSource> read_arrow_stream(ArrowArrayStream& stream, int64_t rows);

// Keeps in memory what a TableWriter gives it.
class HeldBatches : public BatchSink {
 public:
  void write(const ArrowBatch& batch) override { batches_.push_back(batch); }
  const std::vector<ArrowBatch>& batches() const { return batches_; }

 private:
  std::vector<ArrowBatch> batches_;
};

// There must be at least one batch. The stream and its arrays keep them alive.
ArrowArrayStream make_arrow_stream(std::shared_ptr<const HeldBatches> table);

}  // namespace tael
