#pragma once

#include <span>
#include <vector>

#include "compress/sample.h"

namespace tael::compress {

// The means and covariances of a product's input x [depth] and its wanted output y [width].
class Moments {
 public:
  Moments(int64_t depth, int64_t width, const Workbench& bench);

  void add(std::span<const float> x, std::span<const float> y);
  // After the last line.
  void finish();

  int64_t depth() const { return depth_; }
  int64_t width() const { return joint_ - depth_; }
  int64_t lines() const { return lines_; }
  // Of x and then y.
  const std::vector<double>& means() const { return means_; }
  // Of x with x and then y: [depth, depth + width].
  const std::vector<double>& covariances() const { return products_; }
  // Summed over the columns of y.
  double output_variance() const { return output_squares_; }

 private:
  void flush();

  int64_t depth_;
  int64_t joint_;
  const Workbench& bench_;
  int64_t lines_ = 0;
  std::vector<float> origin_;   // The first line. Taking it from all keeps the sums small.
  std::vector<float> pending_;  // [lines, joint].
  std::vector<double> means_;
  std::vector<double> products_;
  double output_squares_ = 0;
};

struct Refit {
  std::vector<bool> kept_units;
  Tensor weights;  // For the columns of the units that are kept.
  Tensor bias;
  double error = 0;  // What removing cost, as a share of the output's standard deviation.
};

// Removes `count` units of x, each `unit_width` columns wide. Each time it takes the one whose loss
// the others can best make up for, and refits them by least squares. What the sample leaves open
// stays near `weights`.
Refit remove_and_refit(const Moments& moments, const Tensor& weights, int64_t unit_width,
                       int64_t count);

}  // namespace tael::compress
