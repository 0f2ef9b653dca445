#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "import/options.h"
#include "table/options.h"

namespace tael {

struct NewFolderJob {
  std::string model;
  std::string data;    // A table of past applicants, with the model's columns.
  std::string folder;  // It must not exist, or be empty.
  ImportOptions import;
  TableOptions table;
  std::string higher_is;       // "worse" or "better". Empty for what the model's file shows.
  double decline_share = 0.2;  // Of those applicants: it sets the first cut-off.
};

struct NewFolder {
  std::string rule;  // The condition that declines.
  int64_t rows = 0;  // Those of the table that were used, and how many of them it declines.
  int64_t declined = 0;
  std::vector<std::string> notes;
};

// Writes a decision folder that works as it is and is meant to be edited: the model, typed inputs,
// a cut-off, a reference group just on its good side, a reason code for each column, and a test.
// The folder appears whole or not at all.
NewFolder write_new_folder(const NewFolderJob& job);

}  // namespace tael
