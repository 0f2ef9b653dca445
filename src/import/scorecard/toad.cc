#include "import/scorecard/toad.h"

#include <algorithm>
#include <cmath>

#include "import/document/scalars.h"

namespace tael::scorecard {
namespace {

// A card that has been through pandas.read_csv has lost the word.
bool is_toad_missing(std::string_view label) { return label == "nan" || label.empty(); }

Binning read_toad_ranges(Variable variable) {
  for (Bin& bin : variable.bins) {
    std::ranges::replace(bin.label, '~', ',');
    if (is_toad_missing(bin.label)) bin.label = "missing";
  }
  Binning binning = read_binning(variable);
  check_model(!binning.ranges.empty(), "variable {}: its bins are not ranges of numbers",
              excerpt(variable.name));
  // Where training saw no missing value, toad puts -1 in its place.
  if (!binning.missing)
    binning.missing = std::ranges::upper_bound(binning.ranges, -1, {}, &Binning::Range::high)->bin;
  return binning;
}

Binning read_toad_categories(const Variable& variable) {
  const std::vector<Bin>& bins = variable.bins;
  Binning binning;
  binning.unlisted = std::ranges::min_element(bins, {}, &Bin::points) - bins.begin();
  std::map<std::string_view, int32_t> holders;
  for (int32_t bin = 0; bin < std::ssize(bins); ++bin) {
    const std::string_view label = bins[bin].label;
    if (label == "else") binning.unlisted = bin;
    for (const std::string_view name : split_on(label.empty() ? "nan" : label, ",")) {
      check_model(holders.emplace(name, bin).second, "variable {}: {} is in two bins",
                  excerpt(variable.name), excerpt(name));
    }
  }
  holders.erase("else");
  // toad turns every value into text, a missing one too.
  binning.missing = holders.contains("nan")    ? holders["nan"]
                    : holders.contains("None") ? holders["None"]
                                               : binning.unlisted;
  holders[""] = *binning.missing;
  for (const auto& [name, bin] : holders) {
    binning.values[static_cast<double>(binning.categories.size())] = bin;
    binning.categories.emplace_back(name);
  }
  return binning;
}

}  // namespace

bool is_toad_document(const Element& root) {
  const auto is_points = [](const Element& bin) {
    return !bin.is_null() && !bin.is_string() && !bin.is_object() && !bin.is_list();
  };
  return root.is_object() && root.size() > 0 &&
         std::ranges::all_of(root.members(), [&](const Element& variable) {
           return variable.is_object() && variable.size() > 0 &&
                  std::ranges::all_of(variable.members(), is_points);
         });
}

PointsTable read_toad_document(const Element& root) {
  PointsTable table{.is_from_toad = true};
  for (const Element& entry : root.members()) {
    Variable& variable = table.variables.emplace_back(Variable{std::string(entry.key())});
    for (const Element& bin : entry.members()) {
      bin.check(std::isfinite(bin.number<double>()), "the points are not finite");
      variable.bins.push_back({.label = std::string(bin.key()), .points = bin.number<double>()});
    }
  }
  return table;
}

Binning read_toad_binning(const Variable& variable) {
  const bool has_ranges = std::ranges::any_of(variable.bins, [](const Bin& bin) {
    return bin.label.starts_with('[') && bin.label.ends_with(')') &&
           bin.label.find(" ~ ") != std::string::npos;
  });
  return has_ranges ? read_toad_ranges(variable) : read_toad_categories(variable);
}

}  // namespace tael::scorecard
