#include "decision/constraints/projection.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/error.h"

namespace tael::constraints {
namespace {

constexpr double kNoLimit = std::numeric_limits<double>::infinity();
// A part of a unit normal that is smaller than this is rounding.
constexpr double kNegligible = 1e-10;
// A limit that pushes less than this only meets the rounding of a float32.
constexpr double kLeastForce = 1e-7;

double dot(std::span<const double> a, std::span<const double> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

void subtract_multiple(std::span<double> from, double factor, std::span<const double> vector) {
  for (size_t i = 0; i < from.size(); ++i) from[i] -= factor * vector[i];
}

}  // namespace

void Projection::clear() {
  normals_.clear();
  bounds_.clear();
}

void Projection::add(std::span<const double> coefficients, double bound, double sign) {
  const double length = sign * std::sqrt(dot(coefficients, coefficients));
  for (const double coefficient : coefficients) normals_.push_back(coefficient / length);
  bounds_.push_back(bound / length);
}

std::span<const double> Projection::normal(int limit) const {
  return std::span(normals_).subspan(int64_t{limit} * dimensions_, dimensions_);
}

double Projection::excess(int limit, std::span<const double> point) const {
  return dot(normal(limit), point) - bounds_[limit];
}

// -1 if the point meets every limit.
int Projection::most_broken(std::span<const double> point) const {
  int worst = -1;
  double most = kTolerance;
  for (int limit = 0; limit < std::ssize(bounds_); ++limit) {
    if (const double beyond = excess(limit, point); beyond > most) {
      worst = limit;
      most = beyond;
    }
  }
  return worst;
}

bool Projection::project(std::span<double> point) {
  active_.clear();
  basis_.clear();
  triangle_.clear();
  culprits_.clear();
  // Each round moves further from the start, so none repeats. Only rounding could exhaust these.
  for (int64_t rounds = 100 * (std::ssize(bounds_) + 1); rounds > 0; --rounds) {
    const int limit = most_broken(point);
    if (limit >= 0 && enforce(limit, point)) continue;
    if (limit >= 0) culprits_.push_back(limit);
    for (size_t i = 0; i < active_.size(); ++i) {
      if (limit >= 0 ? shares_[i] < -kNegligible : active_[i].force > kLeastForce)
        culprits_.push_back(active_[i].limit);
    }
    std::ranges::sort(culprits_);
    return limit < 0;
  }
  fail(ErrorCode::InvalidArgument, "the limits are too nearly parallel to be solved");
}

// Moves the point onto the limit along the active ones, and lets go of any that stops pushing.
bool Projection::enforce(int limit, std::span<double> point) {
  for (double force = 0;;) {
    const double length = split(limit);
    find_shares();
    const bool can_move = length > kNegligible;
    double step = can_move ? excess(limit, point) / (length * length) : kNoLimit;
    size_t spent = active_.size();
    for (size_t i = 0; i < active_.size(); ++i) {
      if (shares_[i] <= kNegligible || active_[i].force / shares_[i] >= step) continue;
      step = active_[i].force / shares_[i];
      spent = i;
    }
    if (step == kNoLimit) return false;

    if (can_move) subtract_multiple(point, step, outside_);
    for (size_t i = 0; i < active_.size(); ++i) active_[i].force -= step * shares_[i];
    force += step;
    if (spent == active_.size()) {
      active_.push_back({limit, force});
      extend_basis(length);
      return true;
    }
    deactivate(spent);
  }
}

// Returns the length of the part outside. Gram-Schmidt is done twice, which keeps it accurate.
double Projection::split(int limit) {
  outside_.assign(normal(limit).begin(), normal(limit).end());
  within_.assign(basis_.size() / dimensions_, 0);
  for (int pass = 0; pass < 2; ++pass) {
    for (size_t i = 0; i < within_.size(); ++i) {
      const auto row = std::span(basis_).subspan(i * dimensions_, dimensions_);
      const double along = dot(row, outside_);
      subtract_multiple(outside_, along, row);
      within_[i] += along;
    }
  }
  return std::sqrt(dot(outside_, outside_));
}

// By the normal last split.
void Projection::extend_basis(double length) {
  for (const double element : outside_) basis_.push_back(element / length);
  triangle_.insert(triangle_.end(), within_.begin(), within_.end());
  triangle_.push_back(length);
}

void Projection::find_shares() {
  shares_ = within_;
  for (size_t i = shares_.size(); i-- > 0;) {
    const auto column = std::span(triangle_).subspan(i * (i + 1) / 2, i + 1);
    shares_[i] /= column[i];
    subtract_multiple(std::span(shares_).first(i), shares_[i], column);
  }
}

void Projection::deactivate(size_t index) {
  active_.erase(active_.begin() + static_cast<ptrdiff_t>(index));
  basis_.resize(index * dimensions_);
  triangle_.resize(index * (index + 1) / 2);
  for (size_t i = index; i < active_.size(); ++i) extend_basis(split(active_[i].limit));
}

}  // namespace tael::constraints
