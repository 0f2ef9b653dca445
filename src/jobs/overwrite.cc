#include "jobs/overwrite.h"

#include <filesystem>

#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/settings.h"

namespace tael {
namespace {

// The next reading of a folder of tables would take the output for one of its parts.
void refuse_within(const std::string& folder, const std::string& output) {
  namespace fs = std::filesystem;
  std::error_code left_to_the_writer;
  const fs::path inside = fs::weakly_canonical(fs::absolute(output), left_to_the_writer)
                              .lexically_relative(fs::canonical(folder, left_to_the_writer));
  if (inside.empty() || *inside.begin() == "..") return;
  fail(ErrorCode::InvalidArgument,
       "the output would join the files of {}; give {} a name outside it", folder,
       setting_name("-o", "output"));
}

}  // namespace

void refuse_to_overwrite(const std::string& input, const std::string& output) {
  struct stat read{};
  struct stat written{};
  if ((input == "-" ? fstat(STDIN_FILENO, &read) : stat(input.c_str(), &read)) != 0) return;
  if (S_ISDIR(read.st_mode) && output != "-" && !output.empty()) refuse_within(input, output);
  if ((output == "-" ? fstat(STDOUT_FILENO, &written) : stat(output.c_str(), &written)) != 0)
    return;
  if (S_ISREG(read.st_mode) && read.st_dev == written.st_dev && read.st_ino == written.st_ino) {
    fail(ErrorCode::InvalidArgument,
         "the output would overwrite {}, which this {} reads; give {} another name",
         input == "-" ? "the file on standard input" : input,
         is_command_line() ? "command" : "call", setting_name("-o", "output"));
  }
}

void refuse_to_overwrite(const FilesRead& inputs, const std::string& output) {
  for (const std::string& input : inputs.paths()) refuse_to_overwrite(input, output);
}

void refuse_same_output(const std::string& first, const std::string& second) {
  const auto whole = [](const std::string& path) {
    std::error_code left_to_the_writer;
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path), left_to_the_writer);
  };
  if (!first.empty() && !second.empty() && !whole(first).empty() && whole(first) == whole(second))
    fail(ErrorCode::InvalidArgument, "the outputs {} and {} name the same file", first, second);
}

}  // namespace tael
