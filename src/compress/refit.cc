#include "compress/refit.h"

#include <cmath>

#include <Eigen/Cholesky>

#include "ops/matmul.h"

namespace tael::compress {
namespace {

constexpr int64_t kLinesInFlush = 2048;

using Matrix = Eigen::MatrixXd;
template <class T>
using RowsOf = Eigen::Map<const Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>>;

// A least-squares fit from which units are removed one at a time, as in Optimal Brain Surgeon.
class ShrinkingFit {
 public:
  ShrinkingFit(Matrix inverse, Matrix weights, int64_t unit_width, int64_t most_removed)
      : inverse_(std::move(inverse)),
        weights_(std::move(weights)),
        unit_width_(unit_width),
        lost_(inverse_.rows(), most_removed * unit_width) {
    for (int64_t first = 0; first < inverse_.rows(); first += unit_width)
      blocks_.emplace_back(inverse_.block(first, first, unit_width, unit_width));
  }

  // The squared error that removing the unit would add.
  double cost(int64_t unit) const {
    if (unit_width_ == 1) return weights_of(unit).squaredNorm() / blocks_[unit](0, 0);
    return whitened(unit, weights_of(unit)).squaredNorm();
  }

  void remove(int64_t unit) {
    const int64_t first = unit * unit_width_;
    const Matrix earlier = lost_.block(first, 0, unit_width_, lost_columns_);
    Matrix coupling = inverse_.middleCols(first, unit_width_);
    coupling.noalias() -= lost_.leftCols(lost_columns_) * earlier.transpose();
    const Matrix spread = whitened(unit, coupling.transpose());
    weights_.noalias() -= whitened(unit, weights_of(unit)).transpose() * spread;
    for (int64_t other = 0; other < std::ssize(blocks_); ++other) {
      const Matrix part = spread.middleCols(other * unit_width_, unit_width_);
      blocks_[other].noalias() -= part.transpose() * part;
    }
    lost_.middleCols(lost_columns_, unit_width_) = spread.transpose();
    lost_columns_ += unit_width_;
  }

  double weight(int64_t input, int64_t output) const { return weights_(output, input); }

 private:
  Matrix weights_of(int64_t unit) const {
    return weights_.middleCols(unit * unit_width_, unit_width_).transpose();
  }
  Matrix whitened(int64_t unit, Matrix rows) const {
    blocks_[unit].llt().matrixL().solveInPlace(rows);
    return rows;
  }

  // The inverse covariance of what is left is inverse_ - lost_ * lost_', of which only the units'
  // own blocks are kept up to date.
  Matrix inverse_;
  Matrix weights_;  // [width, depth].
  int64_t unit_width_;
  Matrix lost_;
  int64_t lost_columns_ = 0;
  std::vector<Matrix> blocks_;
};

ShrinkingFit full_fit(const Moments& moments, const Tensor& weights, int64_t unit_width,
                      int64_t count) {
  const int64_t depth = moments.depth();
  const int64_t width = moments.width();
  const RowsOf<double> covariances(moments.covariances().data(), depth, depth + width);
  Matrix inputs = covariances.leftCols(depth);
  Matrix targets = covariances.rightCols(width);

  // The fewer the lines, the more the old weights count.
  const double trust =
      1e-3 + 0.1 * static_cast<double>(depth) / static_cast<double>(moments.lines());
  const double floor = 1e-6 * inputs.trace() / static_cast<double>(depth) + 1e-30;
  const RowsOf<float> old(weights.values<float>().data(), depth, width);
  for (int64_t k = 0; k < depth; ++k) {
    const double ridge = trust * inputs(k, k) + floor;
    inputs(k, k) += ridge;
    targets.row(k) += ridge * old.row(k).cast<double>();
  }
  const Eigen::LLT<Matrix> factors(inputs);
  if (factors.info() != Eigen::Success)
    fail(ErrorCode::InvalidArgument, "its inputs in the sample are too large to fit");
  Matrix inverse = Matrix::Identity(depth, depth);
  factors.solveInPlace(inverse);
  Matrix fitted = targets.transpose() * inverse;
  return {std::move(inverse), std::move(fitted), unit_width, count};
}

}  // namespace

Moments::Moments(int64_t depth, int64_t width, const Workbench& bench)
    : depth_(depth),
      joint_(depth + width),
      bench_(bench),
      means_(joint_),
      products_(depth * joint_) {}

void Moments::add(std::span<const float> x, std::span<const float> y) {
  pending_.insert(pending_.end(), x.begin(), x.end());
  pending_.insert(pending_.end(), y.begin(), y.end());
  if (lines_++ == 0) origin_ = pending_;
  const auto line = std::span(pending_).last(joint_);
  for (int64_t column = 0; column < joint_; ++column) {
    line[column] -= origin_[column];
    means_[column] += line[column];
  }
  for (const double value : line.subspan(depth_)) output_squares_ += value * value;
  if (lines_ % kLinesInFlush == 0) flush();
}

// The product is most of the work, so it runs on the CPU backend's own kernels.
void Moments::flush() {
  const int64_t lines = std::ssize(pending_) / joint_;
  if (lines == 0) return;
  Tensor transposed(DType::F32, {depth_, lines});
  Eigen::Map<Eigen::MatrixXf>(transposed.mutable_values<float>().data(), lines, depth_) =
      RowsOf<float>(pending_.data(), lines, joint_).leftCols(depth_);
  Graph graph;
  const ValueId x = graph.add_input("x", {DType::F32, {Dim::symbol(kBatchSymbol), lines}});
  const ValueId both = graph.add_constant(Tensor::of({lines, joint_}, pending_));
  graph.outputs = {{"y", add_linear(graph, x, both, graph.add_constant({DType::F32, {joint_}}))}};
  Runner runner = bench_.runner_for(std::move(graph));
  const TensorView input = transposed.view();
  const auto sums = runner.run({&input, 1}).outputs[0].values<float>();
  for (size_t at = 0; at < sums.size(); ++at) products_[at] += sums[at];
  pending_.clear();
}

void Moments::finish() {
  flush();
  if (lines_ == 0) return;
  const auto lines = static_cast<double>(lines_);
  for (double& mean : means_) mean /= lines;
  for (int64_t at = 0; at < std::ssize(products_); ++at)
    products_[at] = products_[at] / lines - means_[at / joint_] * means_[at % joint_];
  output_squares_ /= lines;
  for (const double mean : std::span(means_).subspan(depth_)) output_squares_ -= mean * mean;
  for (int64_t column = 0; column < joint_; ++column) means_[column] += origin_[column];
}

Refit remove_and_refit(const Moments& moments, const Tensor& weights, int64_t unit_width,
                       int64_t count) {
  const int64_t depth = moments.depth();
  const int64_t width = moments.width();
  ShrinkingFit fit = full_fit(moments, weights, unit_width, count);
  std::vector<bool> kept(depth / unit_width, true);
  double added_error = 0;
  for (int64_t removed = 0; removed < count; ++removed) {
    std::optional<std::pair<double, int64_t>> cheapest;
    for (int64_t unit = 0; unit < std::ssize(kept); ++unit) {
      if (!kept[unit]) continue;
      if (const std::pair offer{fit.cost(unit), unit}; !cheapest || offer < *cheapest)
        cheapest = offer;
    }
    fit.remove(cheapest->second);
    kept[cheapest->second] = false;
    added_error += cheapest->first;
  }

  std::vector<float> rows;
  std::vector<double> bias(moments.means().begin() + depth, moments.means().end());
  for (int64_t k = 0; k < depth; ++k) {
    for (int64_t column = 0; kept[k / unit_width] && column < width; ++column) {
      rows.push_back(static_cast<float>(fit.weight(k, column)));
      bias[column] -= moments.means()[k] * rows.back();
    }
  }
  return {kept, Tensor::of({depth - count * unit_width, width}, rows),
          Tensor::of<float>({width}, {bias.begin(), bias.end()}),
          std::sqrt(added_error / std::max(moments.output_variance(), 1e-30))};
}

}  // namespace tael::compress
