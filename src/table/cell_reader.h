#pragma once

#include <deque>
#include <string>
#include <string_view>

#include "table/row_schema.h"

namespace tael {

struct BadCell {
  int32_t field = 0;
  std::string reason;  // "'abc' is not a number".
};

// The rules by which a cell of text becomes an element of a model's input.
class CellReader {
 public:
  struct Verdict {
    std::string problem;      // "'abc' is not a number", or empty.
    bool is_unknown = false;  // A category that the model does not know, and scores all the same.
  };

  // A default string_view is missing. A number for a float32 input is read as float64 and then
  // narrowed, as pandas does. An element of text is a view of a copy that lasts until clear().
  Verdict read(const Field& field, std::string_view text, NumberStyle style, void* element);
  void clear() { texts_used_ = 0; }

 private:
  Verdict read_category(const Field& field, std::string_view text, NumberStyle style,
                        void* element);
  void store_text(std::string_view text, void* element);

  std::deque<std::string> texts_;  // A deque never moves them.
  size_t texts_used_ = 0;
  std::string respelled_;
};

// Why a missing value cannot go into an input of this type.
std::string why_it_cannot_be_missing(DType dtype);

}  // namespace tael
