#include "decision/graph/subgraph_tensors.h"

#include <algorithm>

#include "decision/graph/sample_format.h"
#include "ops/scalar_math.h"

namespace tael::graph {
namespace {

constexpr int kSmallCounts = 1024;

}  // namespace

SubgraphTensors::SubgraphTensors(SubgraphShape shape) : shape_(std::move(shape)) {
  const int scales = shape_.width - shape_.fixed_columns();
  const double longest = math::log(static_cast<double>(shape_.window) / kSecond);
  for (int i = 1; i <= scales; ++i)
    age_scales_.push_back(static_cast<float>(math::exp(longest * i / scales)));
  for (int count = 0; count < kSmallCounts; ++count)
    small_counts_.push_back(math::log1p(static_cast<float>(count)));
}

float SubgraphTensors::squash(uint64_t count) const {
  return count < kSmallCounts ? small_counts_[count] : math::log1p(static_cast<float>(count));
}

void SubgraphTensors::expand(std::string_view sample, std::span<float> nodes,
                             std::span<float> mask) const {
  SampleReader reader(sample);
  if (const uint64_t version = reader.number(); version != kSampleVersion) {
    fail(ErrorCode::Unsupported, "the stored subgraph is of version {}, and this Tael reads {}",
         version, kSampleVersion);
  }
  const std::string_view filled = reader.take(shape_.mask_bytes());
  std::ranges::fill(nodes, 0.0F);
  for (int slot = 0; slot < shape_.slots(); ++slot) {
    mask[slot] = static_cast<float>(filled[slot / 8] >> slot % 8 & 1);
    if (mask[slot] != 0) expand_slot(reader, slot, &nodes[int64_t{slot} * shape_.width]);
  }
  SampleReader::expect(reader.at_end());
}

void SubgraphTensors::expand_slot(SampleReader& reader, int slot, float* row) const {
  const GraphSchema& schema = shape_.schema;
  const uint64_t tag = reader.number();
  SampleReader::expect(tag <= schema.roles() && (tag > 0 || slot < shape_.near_slots()));
  const int role = static_cast<int>(tag) - 1;
  const int type =
      tag > 0 ? schema.type_in(role) : shape_.seed_types[slot / (1 + shape_.fanout[0])];
  row[type] = 1;

  if (tag > 0) {
    row[shape_.role_column() + role] = 1;
    const auto age = static_cast<float>(reader.number());
    float* closeness = row + shape_.width - age_scales_.size();
    for (size_t i = 0; i < age_scales_.size(); ++i)
      closeness[i] = age_scales_[i] / (age_scales_[i] + age);
    const std::string_view values = reader.take(schema.kinds[role / 2].values * sizeof(float));
    std::memcpy(row + shape_.value_column(role / 2), values.data(), values.size());
  }
  for (int counted = 0; counted < schema.roles(); ++counted) {
    if (schema.type_in(counted) != type) continue;
    std::generate_n(row + shape_.count_column(counted), shape_.count_windows.size(),
                    [&] { return squash(reader.number()); });
  }
}

}  // namespace tael::graph
