#pragma once

#include "import/pmml/scope.h"

namespace tael::pmml {

// The classes of a classifier. Two names of one number, such as "1" and "1.0", are one class.
class Classes {
 public:
  Classes() = default;
  // Those that the dictionary lists for the model's target, in that order. Failing that, those that
  // the model itself names, in the order of the file.
  Classes(Xml model, const Reading& reading);

  int32_t size() const { return static_cast<int32_t>(names_.size()); }
  const std::vector<std::string>& names() const { return names_; }
  std::optional<int32_t> find(std::string_view name) const;
  // Throws, at that element, for a name that is no class.
  int32_t place_of(std::string_view name, Xml at) const;

  // The target's DataField, or none.
  Xml field() const { return field_; }

  // Their places in the order of the graph's outputs. Of two, the positive class is the second.
  std::vector<int32_t> output_order() const;

 private:
  void add(std::string_view name);
  void add_named_in(Xml element);

  std::vector<std::string> names_;
  TextMap<int32_t> places_;
  Xml field_;
  bool is_listed_ = false;
};

}  // namespace tael::pmml
