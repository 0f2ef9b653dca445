#pragma once

#include "import/pmml/scope.h"

// A DataField says which values are valid and which mean "missing". A MiningField says what a model
// does with an invalid value, an outlier or a missing value.

namespace tael::pmml {

bool is_active(Xml mining_field);
bool is_target(Xml mining_field);

// The texts of a DataField's Values that have this property.
std::vector<std::string_view> values_of(Xml data_field, std::string_view property);

// The numbers above `low`, up to and including `high`. With no lower margin, `low` is NaN.
struct Interval {
  explicit Interval(Xml interval, Type type);
  double low;
  double high;
};

// Whether a MiningField of an inner model changes any value that the outermost one has let through.
bool has_treatment(Xml mining_field);

Term treat(Term term, Xml mining_field, bool is_input, Reading& reading);

}  // namespace tael::pmml
