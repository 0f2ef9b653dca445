#include "cli/report_flags.h"

#include "base/file.h"
#include "cli/state_flags.h"
#include "table/table.h"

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

std::optional<decision::Labels> LabelFlags::read() const {
  if (path_.empty()) {
    if (label_ == "label" && id_ == "id" && positive_.empty()) return {};
    fail(ErrorCode::InvalidArgument, "name the file of labels, with --labels");
  }
  const TableOptions options = table_.resolve(id_, label_);
  return at_place(table_name(path_), [&] { return decision::Labels(path_, options, positive_); });
}

void write_result(const std::string& path, std::string_view text) {
  if (path == "-") return print_text(text);
  OutputFile file(path);
  file.write(text);
  file.commit();
}

}  // namespace tael::cli
