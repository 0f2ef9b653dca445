#include "cli/report_flags.h"

#include "base/file.h"
#include "cli/state_flags.h"

namespace tael::cli {

Options LabelFlags::options() {
  Options own = {
      {"--labels", &path_, "FILE", "A table that says which requests went bad"},
      {"--labels-id", &id_, "COL", "Its column of request ids (default: id)"},
      {"--label", &label_, "COL", "Its column of labels (default: label)"},
      {"--positive", &positive_, "TEXT", "The label of a bad case (default: 1)"},
  };
  for (Option& option : own) option.group = "Labels";
  return own + table_.options("");
}

LabelSource LabelFlags::resolve() const {
  if (path_.empty() && (label_ != "label" || id_ != "id" || !positive_.empty()))
    fail(ErrorCode::InvalidArgument, "name the file of labels, with --labels");
  return {path_, table_.resolve(id_, label_), positive_};
}

void write_result(const std::string& path, std::string_view text) {
  if (path == "-") return print_text(text);
  OutputFile file(path);
  file.write(text);
  file.commit();
}

}  // namespace tael::cli
