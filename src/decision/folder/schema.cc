#include "decision/folder/schema.h"

namespace tael::decision {

std::string_view folder_schema() {
  return
#include "decision_schema.inc"
      ;
}

}  // namespace tael::decision
