#pragma once

#include <algorithm>
#include <string>
#include <string_view>

// A message that gives a remedy names the setting as its reader would write it: --all-rounds on
// the command line, and all_rounds in Python, C++ or a file of settings. The code that writes the
// message knows the flag, and asks here for the rest.

namespace tael {

// The program `tael` sets this as it starts. A library leaves it.
inline bool program_has_flags = false;

// While one lives, this thread reads a file of settings, whose messages name no flags.
class ReadingSettingsFile {
 public:
  ReadingSettingsFile() { ++depth; }
  ~ReadingSettingsFile() { --depth; }
  ReadingSettingsFile(const ReadingSettingsFile&) = delete;
  ReadingSettingsFile& operator=(const ReadingSettingsFile&) = delete;

  static inline thread_local int depth = 0;
};

inline bool is_command_line() { return program_has_flags && ReadingSettingsFile::depth == 0; }

// The flag, or its keyword. That is the flag's own words, unless another is given.
inline std::string setting_name(std::string_view flag, std::string_view keyword = {}) {
  if (is_command_line()) return std::string(flag);
  std::string name(keyword.empty() ? flag.substr(std::min(flag.find_first_not_of('-'), flag.size()))
                                   : keyword);
  std::ranges::replace(name, '-', '_');
  return name;
}

}  // namespace tael
