#pragma once

#include <map>
#include <vector>

#include "modules/xlsx/package.h"
#include "table/modules.h"

namespace tael::xlsx {

// A sheet stores a date as a number, and only the cell's format says that it is one. This reads the
// part that has the styles.
class NumberFormats : public XmlHandler {
 public:
  struct Meaning {
    Sheet::Kind kind = Sheet::Kind::Number;
    uint8_t least_digits = 0;
  };

  Meaning of_style(size_t style) const {
    return style < styles_.size() ? styles_[style] : Meaning();
  }

 private:
  void open(std::string_view element, const Attributes& attributes) override;
  void close(std::string_view element) override;

  std::map<int64_t, Meaning> custom_;  // By the format's id.
  std::vector<Meaning> styles_;
  bool is_in_formats_ = false;
  bool is_in_cell_styles_ = false;
};

// The whole number that an attribute or a value is. Throws InvalidArgument if it is none.
int64_t parse_index(std::string_view text);

}  // namespace tael::xlsx
