#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

// Each command of `tael` is a Command, which lists its options and then runs. It only reads flags
// and prints: the work is a call into `jobs`, `server` or `loadgen`. command_line.cc parses for all
// of them, and main.cc turns whatever they throw into a message and an exit status.

namespace tael::cli {

enum class Exit {
  Success = 0,
  Failure = 1,
  Usage = 2,       // The command line is wrong.
  CheckFailed = 3  // The command ran to its end, and some rows differ or have no result.
};

// One option of a command, and the variable that receives it. What the variable holds beforehand is
// the default.
struct Option {
  // A bool takes no value. A vector may be repeated, and one of numbers also takes "1,64".
  using Target = std::variant<bool*, int*, int64_t*, double*, std::string*, std::optional<int64_t>*,
                              std::optional<double>*, std::optional<std::string>*,
                              std::vector<int64_t>*, std::vector<std::string>*>;

  std::string names;  // "-o,--output", or "MODEL" for an argument that goes by position.
  Target target;
  std::string value;  // What the help calls its value: "FILE".
  std::string help;

  bool required = false;
  std::vector<std::string> choices;  // Of a string; empty allows any.
  std::optional<double> least;       // Of a number.
  std::optional<double> most;
  std::string group = "Options";  // Its heading in the help. Empty hides it.
};

using Options = std::vector<Option>;

inline Options operator+(Options first, const Options& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

struct CommandEntry;

class Command {
 public:
  virtual ~Command() = default;

  // The targets point into this object.
  virtual Options options() = 0;

  // Text for the end of the help, such as examples.
  virtual std::string notes() const { return {}; }

  // Commands below it, as in `tael log show`. It is run itself only if none is named.
  virtual std::span<const CommandEntry> actions() const;

  // Called once the options have their values. Throws Error to fail.
  virtual Exit run() = 0;
};

struct CommandEntry {
  const char* name;
  const char* summary;
  std::unique_ptr<Command> (*make)();
};

inline std::span<const CommandEntry> Command::actions() const { return {}; }

// Runs the command that the arguments name, or prints help or what is wrong with them.
Exit run_command_line(std::span<const CommandEntry> commands, int argc, const char* const* argv);

}  // namespace tael::cli
