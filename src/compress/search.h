#pragma once

#include "compress/compress.h"
#include "compress/layer_speed.h"
#include "compress/lowering.h"

namespace tael::compress {

// Chooses a precision for each layer.
class Search {
 public:
  // All must outlive it. Throws InvalidArgument for a pin that cannot be met.
  Search(Lowering& lowering, const Request& request, const Workbench& bench);

  // Each layer as narrow as was asked, or as it can be.
  Plan narrowest() const;

  // Finds what each step of each layer does alone, on the first of these rows.
  void measure_errors(const Gate& gate, const Sample& calibration);
  void measure_speeds();

  // After measure_errors. The plans from the narrowest to the widest that the pins allow. Each
  // widens the layer that does the most harm or, if speed was asked for, the most for its gain.
  std::vector<Plan> widenings() const;
  // The layer that does the most harm in the plan, if any does.
  std::optional<size_t> most_harmful(const Plan& plan) const;

  std::vector<LayerOutcome> describe(const Plan& plan) const;

 private:
  struct Step {
    Precision precision;
    std::optional<Deviation> deviation;
    std::optional<RaceTimes> times;

    double harm() const { return deviation ? deviation->typical * deviation->typical : 0; }
    double gain() const { return times ? times->first - times->second : 0; }
  };
  // The precisions that a layer may have, from the narrowest.
  struct Ladder {
    std::vector<Step> steps;
    std::string reason;            // Why it does not start where it was asked to.
    std::optional<Step> too_slow;  // The one that was left out for that.
  };

  std::vector<std::optional<Precision>> resolve_pins() const;
  std::vector<Precision> wanted_precisions() const;
  Ladder free_ladder(size_t layer);
  const Step& step_in(const Plan& plan, size_t layer) const;

  Lowering& lowering_;
  const Request& request_;
  const Workbench& bench_;
  LayerTimer timer_;
  std::vector<Ladder> ladders_;
};

}  // namespace tael::compress
