#include "jobs/verification_page.h"

#include <filesystem>
#include <set>

#include "base/error.h"
#include "base/file.h"
#include "base/hex.h"
#include "base/version.h"
#include "decision/crypto/digest.h"
#include "decision/features/value_text.h"
#include "decision/features/wall_clock.h"
#include "page/page.h"
#include "table/formats.h"

namespace tael {
namespace {

page::Table table_of_pairs(std::vector<std::string> header,
                           const std::vector<std::pair<std::string, std::string>>& pairs) {
  page::Table table{std::move(header), {}, 2};
  for (const auto& [name, value] : pairs) table.rows.push_back({{name}, {value}});
  return table;
}

page::Table file_table(const Evidence& evidence) {
  page::Table table{{"Role", "File", "SHA-256", "Bytes"}, {}, 3};
  const auto add = [&](const std::string& role, const std::string& path) {
    const Buffer bytes = map_file(path);
    table.rows.push_back({{role},
                          {.text = path, .is_code = true},
                          {.text = to_hex(decision::sha256(bytes.text()).view()), .is_code = true},
                          {page::show_number(static_cast<double>(bytes.size()))}});
  };
  for (std::set<std::string> listed; const std::string& path : evidence.model_files) {
    if (listed.insert(path).second) add("Model", path);
  }
  const auto add_table = [&](const std::string& role, const std::string& path) {
    if (!std::filesystem::is_directory(path)) return add(role, path);
    for (const std::string& part : list_parquet_folder(path)) add(role, part);
  };
  add_table("Input", evidence.input);
  add_table("Expected", evidence.expected);
  return table;
}

}  // namespace

void require_hashable(const Evidence& evidence) {
  std::vector<std::string> paths = evidence.model_files;
  paths.insert(paths.end(), {evidence.input, evidence.expected});
  for (const std::string& path : paths) {
    if (path == "-" || std::filesystem::is_other(path))
      fail(ErrorCode::InvalidArgument, "the report has each file's hash, so {} must be a file",
           table_name(path));
  }
}

std::string verification_page(const Comparison& comparison, const Evidence& evidence) {
  page::Page out("Verification of " +
                 std::filesystem::path(evidence.model_files.at(0)).filename().string());
  const std::string now = decision::format_timestamp(decision::wall_time());
  out.paragraph(
      fmt::format("Tael {} scored the input and compared each row with the expected score, on "
                  "{:.10} at {:.8} UTC.",
                  version(), now, now.substr(now.find('T') + 1)));
  const bool passed = comparison.passed();
  const auto findings = comparison.findings();
  out.figures({{"Result", passed ? "PASS" : "FAIL", passed ? page::Tone::Good : page::Tone::Bad},
               {findings[0].first, findings[0].second},
               {findings[1].first, findings[1].second}});
  out.heading("Checks");
  out.table(table_of_pairs({"Check", "Found"}, findings));
  if (!comparison.worst().empty()) {
    out.heading("Worst rows");
    page::Table table{{"Row", "Tael's score", "Expected", "Gap"}};
    for (const Comparison::Gap& gap : comparison.worst()) {
      table.rows.push_back({{gap.row},
                            {fmt::format("{:.10g}", gap.ours)},
                            {fmt::format("{:.10g}", gap.expected)},
                            {fmt::format("{:.3g}", gap.size)}});
    }
    out.table(table);
  }
  out.heading("Files");
  out.paragraph("Each hash is of the file's bytes, as sha256sum gives it.");
  out.table(file_table(evidence));
  out.heading("Settings");
  out.table(table_of_pairs({"Setting", "Value"}, evidence.settings));
  return out.html();
}

}  // namespace tael
