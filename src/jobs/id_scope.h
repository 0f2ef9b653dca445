#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "decision/engine/request_file.h"
#include "decision/engine/stores.h"
#include "decision/folder/decision.h"

namespace tael {

// Tells a file that is being decided again from a new file that has its name.
//
// A row with no id gets one from its line, its values and its file's scope, so like rows of one
// scope are retries. A file that was mended or added to must keep its scope, and tomorrow's
// batch.csv must not. The state folder therefore keeps a sample of each file's answered rows, and a
// checksum if all were answered. A later file of that name is the same one if it has all those
// rows, and a new one if it has no more than half. Any other could be either.
class IdScope {
 public:
  // Reads the file through, unless its rows have ids, and throws InvalidArgument if it could be
  // either. The stores must have a log, and outlive it.
  IdScope(const std::string& path, const decision::Decision& decision,
          const decision::RequestFileOptions& options, const std::string& tenant,
          decision::Stores& stores);

  const std::string& text() const { return text_; }
  bool is_known_file() const { return is_known_file_; }

  void note_answered(int64_t line);
  // Narrows the sample to the rows that were answered, as the others may yet be mended.
  void finish(bool all_were_answered);

 private:
  struct SampledRow {
    int64_t line = 0;
    bool is_answered = false;
  };
  // Of a file's first rows.
  struct Checksum {
    int64_t rows = 0;
    uint64_t sum = 0;

    bool operator==(const Checksum&) const = default;
  };
  struct KnownFile {
    int64_t number = 0;  // Among those of its name.
    Checksum answered;
    std::set<uint64_t> marks;
    size_t found = 0;  // Of the marks, in this file.
    Checksum start;    // Of as many rows of this file as were answered.
  };

  void sample_rows(decision::RequestFile& file);
  void choose_file(const std::string& path);
  void save(bool only_answered);

  decision::Stores& stores_;
  std::string text_;
  std::string setting_;
  bool is_known_file_ = false;
  Checksum whole_;
  std::map<uint64_t, SampledRow> sample_;  // By mark: those with the least.
  std::vector<KnownFile> known_;           // The latest is last.
};

}  // namespace tael
