#pragma once

#include <span>
#include <vector>

namespace tael::constraints {

// The nearest point, by Euclidean distance, that meets a set of linear limits. It is Goldfarb and
// Idnani's dual active-set method (Mathematical Programming 27, 1983): exact but for rounding, and
// the same bits on every machine. One thread at a time; it allocates only to grow.
class Projection {
 public:
  // A point meets a limit if it is no further than this beyond it.
  static constexpr double kTolerance = 1e-12;

  explicit Projection(int dimensions) : dimensions_(dimensions) {}

  void clear();
  // Each adds a limit on the sum of coefficients times coordinates, numbered from 0 as they come.
  // The coefficients are finite and not all zero.
  void add_at_most(std::span<const double> coefficients, double bound) {
    add(coefficients, bound, 1);
  }
  void add_at_least(std::span<const double> coefficients, double bound) {
    add(coefficients, bound, -1);
  }

  // Moves a finite point to the nearest one that meets every limit. False if there is none.
  bool project(std::span<double> point);

  // After project(), in ascending order: the limits that push on the point or, if it failed, some
  // that cannot all be met.
  std::span<const int> culprits() const { return culprits_; }

 private:
  struct Active {
    int limit;
    double force;  // Its Lagrange multiplier.
  };

  void add(std::span<const double> coefficients, double bound, double sign);
  std::span<const double> normal(int limit) const;
  double excess(int limit, std::span<const double> point) const;
  int most_broken(std::span<const double> point) const;
  bool enforce(int limit, std::span<double> point);

  double split(int limit);
  void extend_basis(double length);
  void find_shares();
  void deactivate(size_t index);

  int dimensions_;
  std::vector<double> normals_;  // Of length 1, pointing out of the allowed side.
  std::vector<double> bounds_;

  std::vector<Active> active_;
  // The QR factors of the active normals: orthonormal rows, and each normal's coordinates in them.
  std::vector<double> basis_;
  std::vector<double> triangle_;
  // The normal last split: its coordinates in the basis, and the part that lies outside it.
  std::vector<double> within_;
  std::vector<double> outside_;
  std::vector<double> shares_;  // `within_` as multiples of the active normals.
  std::vector<int> culprits_;
};

}  // namespace tael::constraints
