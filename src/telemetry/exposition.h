#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "telemetry/histogram.h"

// This folder is how a server tells its operators about itself: by metrics, by its log (log.h) and
// by traces (tracer.h). None of them may hold a request's data. Each part of the server keeps its
// own counts in plain numbers and histograms (model_stats.h, histogram.h), with no registry of
// metrics. Only when Prometheus asks are they copied into an Exposition, which writes the text.

namespace tael {

// Collects samples in any order, and gives them in Prometheus's text format.
class Exposition {
 public:
  using Labels = std::vector<std::pair<std::string_view, std::string>>;

  // Each count is of the values up to its bound and above the one before.
  struct Range {
    double bound = 0;
    uint64_t count = 0;
  };

  void counter(std::string_view name, std::string_view help, const Labels& labels, double value);
  void gauge(std::string_view name, std::string_view help, const Labels& labels, double value);
  void histogram(std::string_view name, std::string_view help, const Labels& labels,
                 const std::vector<Range>& ranges, uint64_t count, double sum);
  // In seconds.
  void histogram(std::string_view name, std::string_view help, const Labels& labels,
                 const TimeHistogram& times);

  std::string text() const;

 private:
  std::string& family(std::string_view name, std::string_view type, std::string_view help);

  std::map<std::string, std::string, std::less<>> families_;
};

}  // namespace tael
