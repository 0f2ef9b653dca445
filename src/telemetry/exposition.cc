#include "telemetry/exposition.h"

#include <array>
#include <charconv>

#include <fmt/core.h>

namespace tael {
namespace {

// With no exponent, which perf_analyzer cannot read.
std::string plain_number(double value) {
  std::array<char, 400> digits{};
  return {digits.data(),
          std::to_chars(digits.begin(), digits.end(), value, std::chars_format::fixed).ptr};
}

void add_sample(std::string& text, std::string_view name, std::string_view suffix,
                const Exposition::Labels& labels, double value) {
  text.append(name).append(suffix);
  char separator = '{';
  for (const auto& [label, content] : labels) {
    text.append(1, separator).append(label).append("=\"");
    for (const char c : content) {
      if (c == '"' || c == '\\' || c == '\n') text += '\\';
      text += c == '\n' ? 'n' : c;
    }
    text += '"';
    separator = ',';
  }
  text.append(labels.empty() ? " " : "} ").append(plain_number(value)).append("\n");
}

}  // namespace

std::string& Exposition::family(std::string_view name, std::string_view type,
                                std::string_view help) {
  std::string& text = families_[std::string(name)];
  if (text.empty()) text = fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type);
  return text;
}

void Exposition::counter(std::string_view name, std::string_view help, const Labels& labels,
                         double value) {
  add_sample(family(name, "counter", help), name, "", labels, value);
}

void Exposition::gauge(std::string_view name, std::string_view help, const Labels& labels,
                       double value) {
  add_sample(family(name, "gauge", help), name, "", labels, value);
}

void Exposition::histogram(std::string_view name, std::string_view help, const Labels& labels,
                           const std::vector<Range>& ranges, uint64_t count, double sum) {
  std::string& text = family(name, "histogram", help);
  Labels bounded = labels;
  std::string& bound = bounded.emplace_back("le", "").second;
  uint64_t so_far = 0;
  for (const Range& range : ranges) {
    bound = plain_number(range.bound);
    so_far += range.count;
    add_sample(text, name, "_bucket", bounded, so_far);
  }
  bound = "+Inf";
  add_sample(text, name, "_bucket", bounded, count);
  add_sample(text, name, "_sum", labels, sum);
  add_sample(text, name, "_count", labels, count);
}

void Exposition::histogram(std::string_view name, std::string_view help, const Labels& labels,
                           const TimeHistogram& times) {
  std::vector<Range> ranges(TimeHistogram::kBoundsInMicroseconds.size());
  for (size_t i = 0; i < ranges.size(); ++i)
    ranges[i] = {TimeHistogram::kBoundsInMicroseconds[i] / 1e6, times.counts[i]};
  histogram(name, help, labels, ranges, times.count, to_seconds(times.total));
}

std::string Exposition::text() const {
  std::string text;
  for (const auto& [name, lines] : families_) text += lines;
  return text;
}

}  // namespace tael
