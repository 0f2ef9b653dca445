#include "compress/rounding.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"

namespace tael::compress {
namespace {

constexpr float kMostMultiplier = 16;

// The nearest whole number in the range, without a call to the C library.
float nearest_level(float x, float lowest, float highest) {
  return std::clamp(x, lowest, highest) + math::kRounder<float> - math::kRounder<float>;
}

float inverse_or_zero(float x) { return x >= 0x1p-126F ? 1 / x : 0; }

float largest_size(std::span<const float> values) {
  float largest = 0;
  for (const float value : values) largest = std::max(largest, std::abs(value));
  return largest;
}

float four_bit_error(std::span<const float> values, float step) {
  const float inverse = inverse_or_zero(step);
  float total = 0;
  for (const float value : values) {
    const float error = value - step * nearest_level(value * inverse, -8, 7);
    total += error * error;
  }
  return total;
}

// Rounding x costs in proportion to its reach times the size of its weights, and so does rounding
// the weights. Each side therefore gets the square root of that product as its size.
std::vector<float> balancing_gains(const Tensor& weights, const ColumnRanges& ranges) {
  const int64_t depth = weights.shape()[0];
  const int64_t n = weights.shape()[1];
  std::vector<double> sizes(depth);
  std::vector<double> balanced(depth, 1);
  double squares = 0;
  for (int64_t k = 0; k < depth; ++k) {
    for (const double weight : weights.values<float>().subspan(k * n, n))
      sizes[k] += weight * weight;
    sizes[k] = std::sqrt(sizes[k] / static_cast<double>(n));
    if (!ranges.reaches.empty()) balanced[k] = std::sqrt(sizes[k] * ranges.reaches[k]);
    squares += balanced[k] * balanced[k];
  }
  // A column that hardly moved in the sample may move later, so its weights are not rounded away.
  const double least = squares > 0 ? std::sqrt(squares / static_cast<double>(depth)) / 4 : 1;
  std::vector<float> gains(depth);
  for (int64_t k = 0; k < depth; ++k)
    gains[k] = static_cast<float>(sizes[k] / std::max(balanced[k], least));
  return gains;
}

// `units` are the weights, in units of their column's scale.
Tensor to_eight_bits(std::span<const float> units, const Shape& shape) {
  Tensor levels(DType::I8, shape);
  std::ranges::transform(units, levels.mutable_values<int8_t>().begin(), [](float unit) {
    return static_cast<int8_t>(nearest_level(unit, -127, 127));
  });
  return levels;
}

// Of the multipliers near the one that just covers the group, that with the least error.
float best_multiplier(std::span<const float> group) {
  const float covering = std::clamp(std::ceil(largest_size(group) / 7), 1.0F, kMostMultiplier);
  float best = covering;
  float least_error = four_bit_error(group, best);
  for (int less = 1; less <= 3 && covering > static_cast<float>(less); ++less) {
    const float multiplier = covering - static_cast<float>(less);
    if (const float error = four_bit_error(group, multiplier); error < least_error) {
      best = multiplier;
      least_error = error;
    }
  }
  return best;
}

Tensor to_four_bits(std::span<const float> units, const Shape& shape) {
  const int64_t depth = shape[0];
  const int64_t n = shape[1];
  Tensor packed(DType::U8, {ceil_div(depth, kInt4Group), kInt4Lines, n});
  uint8_t* lines = packed.mutable_values<uint8_t>().data();
  for (int64_t first = 0; first < depth; first += kInt4Group, lines += kInt4Lines * n) {
    for (int64_t column = 0; column < n; ++column) {
      float group[kInt4Group] = {};
      for (int64_t i = 0; i < std::min(kInt4Group, depth - first); ++i)
        group[i] = units[(first + i) * n + column];
      const float multiplier = best_multiplier(group);
      for (int64_t i = 0; i < kInt4Group; ++i) {
        const int level = static_cast<int>(nearest_level(group[i] / multiplier, -8, 7));
        lines[i / 2 * n + column] |= (level + 8) << i % 2 * 4;
      }
      lines[(kInt4Lines - 1) * n + column] = static_cast<uint8_t>(multiplier);
    }
  }
  return packed;
}

float best_four_bit_step(std::span<const float> row) {
  const float covering = largest_size(row) / 7;
  const float steps[] = {covering, covering * 0.9F, covering * 0.8F, covering * 0.7F};
  float errors[std::size(steps)];
  std::ranges::transform(steps, errors, [&](float step) { return four_bit_error(row, step); });
  return steps[std::ranges::min_element(errors) - errors];
}

}  // namespace

Tensor round_to_half(const Tensor& weights, DType half) {
  Tensor rounded(half, weights.shape());
  std::ranges::transform(weights.values<float>(), rounded.buffer().as<uint16_t>(), [&](float x) {
    return half == DType::F16 ? math::narrow_to_float16(x).bits : math::narrow_to_bfloat16(x).bits;
  });
  return rounded;
}

IntegerConstants round_product(const Tensor& weights, const Tensor& bias,
                               const ColumnRanges& ranges, bool four_bits) {
  const int64_t depth = weights.shape()[0];
  const int64_t n = weights.shape()[1];
  const auto original = weights.values<float>();
  const std::vector<float> gains = balancing_gains(weights, ranges);

  // The centres are taken from x, and their product with the exact weights joins the bias, so
  // rounding the weights does not move an output's mean.
  std::vector<float> offsets(depth);
  std::vector<double> shifted(bias.values<float>().begin(), bias.values<float>().end());
  std::vector<float> units(original.size());
  std::vector<float> scales(n);
  for (int64_t k = 0; k < depth; ++k) {
    const float inverse = inverse_or_zero(gains[k]);
    if (!ranges.centres.empty()) offsets[k] = -ranges.centres[k] * gains[k];
    const double centre = inverse > 0 ? -double{offsets[k]} / gains[k] : 0;
    for (int64_t column = 0; column < n; ++column) {
      shifted[column] += centre * original[k * n + column];
      units[k * n + column] = original[k * n + column] * inverse;
      scales[column] = std::max(scales[column], std::abs(units[k * n + column]));
    }
  }
  for (float& scale : scales) scale /= four_bits ? 7 * kMostMultiplier : 127;
  for (int64_t k = 0; k < depth; ++k) {
    for (int64_t column = 0; column < n; ++column)
      units[k * n + column] *= inverse_or_zero(scales[column]);
  }
  return {(four_bits ? to_four_bits : to_eight_bits)(units, weights.shape()),
          Tensor::of<float>({n}, {shifted.begin(), shifted.end()}), Tensor::of({n}, scales),
          Tensor::of({depth}, gains), Tensor::of({depth}, offsets)};
}

IntegerTable round_table(const Tensor& table, bool four_bits) {
  const int64_t rows = table.shape()[0];
  const int64_t width = table.shape()[1];
  const int64_t bytes = four_bits ? width / 2 : width;
  IntegerTable result{{four_bits ? DType::U8 : DType::I8, {rows, bytes}}, {DType::F32, {rows, 1}}};
  auto* next = result.levels.buffer().as<uint8_t>();
  for (int64_t index = 0; index < rows; ++index) {
    const auto row = table.values<float>().subspan(index * width, width);
    const float step = four_bits ? best_four_bit_step(row) : largest_size(row) / 127;
    result.scales.mutable_values<float>()[index] = step;
    const auto level = [&, inverse = inverse_or_zero(step)](int64_t at, float most) {
      return static_cast<int>(nearest_level(row[at] * inverse, -most - 1, most));
    };
    for (int64_t at = 0; at < bytes; ++at) {
      *next++ = static_cast<uint8_t>(four_bits ? (level(at, 7) + 8) * 16 + level(at + bytes, 7) + 8
                                               : level(at, 127));
    }
  }
  return result;
}

}  // namespace tael::compress
