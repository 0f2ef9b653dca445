#pragma once

#include "import/pmml/scope.h"

namespace tael::pmml {

// The active fields of the outermost model, as the inputs "features" and "categories".
class Inputs {
 public:
  // Defines each in the scope, as it comes, before any treatment.
  Inputs(Xml dictionary, Xml model, Scope& scope);
  Inputs(const Inputs&) = delete;
  Inputs& operator=(const Inputs&) = delete;

  // Call this once the whole model has been read, and before any scalar is written.
  void add_to(Graph& graph);

 private:
  struct Field {
    Xml data;
    Xml mining;
    int32_t position = 0;
  };

  Column text_column(const Field& field, int32_t column) const;

  Texts& texts_;
  std::vector<Field> number_fields_;
  std::vector<Field> text_fields_;
  ValueId numbers_input_ = -1;
  ValueId texts_input_ = -1;
};

}  // namespace tael::pmml
