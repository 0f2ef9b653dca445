#include "decision/rules/named_list.h"

#include <algorithm>

#include "base/error.h"
#include "base/hash.h"
#include "base/strings.h"
#include "decision/rules/entries.h"
#include "table/csv_splitter.h"
#include "table/encoding_guess.h"

namespace tael::decision {
namespace {

constexpr std::string_view kCellGaps = ",;\t|";

// The entry on a line that is neither blank nor a comment. Nothing if the line may hold more.
std::optional<std::string> entry_on(std::string_view line) {
  if (line.starts_with("=\"")) line.remove_prefix(1);  // So a spreadsheet keeps leading zeros.
  std::string entry;
  size_t end = 0;
  if (line.starts_with('"')) {
    for (end = 1; (end = line.find('"', end)) != line.npos && line.substr(end).starts_with("\"\"");)
      end += 2;
    if (end++ == line.npos) return {};
    CsvSplitter splitter(',');
    splitter.start(line.substr(0, end), 1);
    splitter.next();
    entry = splitter.cells()[0];
  } else {
    end = std::min({line.find_first_of(kCellGaps), line.find(" #"), line.size()});
    std::string_view bare = trim(line.substr(0, end));
    for (const auto& [open, close] : {std::pair<std::string_view, std::string_view>("'", "'"),
                                      {"\u201C", "\u201D"},
                                      {"\u2018", "\u2019"}}) {
      if (bare.size() >= open.size() + close.size() && bare.starts_with(open) &&
          bare.ends_with(close))
        bare = bare.substr(open.size(), bare.size() - open.size() - close.size());
    }
    // A spreadsheet's mark for text, the items of YAML and JSON, and other languages' comments.
    if (bare.starts_with('\'') || bare.starts_with("- ") || bare.starts_with('[') ||
        bare.find(" //") != bare.npos || bare.find("# ") != bare.npos)
      return {};
    entry = bare;
  }
  const std::string_view rest =
      line.substr(std::min(line.find_first_not_of(",;\t| ", end), line.size()));
  if (rest.empty() || rest == "#" || rest.starts_with("# ")) return entry;
  return {};
}

}  // namespace

NamedList::NamedList(std::vector<std::string> entries) {
  std::ranges::sort(entries);
  entries.erase(std::unique(entries.begin(), entries.end()), entries.end());
  for (const std::string& entry : entries) {
    checksum_ += tael::checksum(entry);
    texts_.push_back(plain_form(entry));
    if (const std::optional<double> number = entry_number(entry)) numbers_.push_back(*number);
  }
  std::ranges::sort(texts_);
  std::ranges::sort(numbers_);
}

NamedList NamedList::from_lines(std::string_view bytes, Doubt doubt) {
  const std::string text = decode_text(bytes);
  std::vector<std::string> entries;
  int64_t number = 1;
  for (size_t start = 0; start < text.size(); ++number) {
    const size_t end = std::min(text.find_first_of("\r\n", start), text.size());
    const std::string whole =
        without_invisible_marks(std::string_view(text).substr(start, end - start));
    start = end + (text.compare(end, 2, "\r\n") == 0 ? 2 : 1);
    const std::string_view line = trim(whole);
    if (line.empty() || line[0] == '#') continue;
    const std::optional<std::string> entry = entry_on(line);
    check_model(entry || doubt == Doubt::TakeWholeLine,
                "line {}: {} may be more than a bare entry. Put an entry in double quotes, begin a "
                "comment with '# ', or declare the list with the 'column' that holds its entries",
                number, in_quotes(line));
    if (!entry || !trim(*entry).empty()) entries.push_back(entry.value_or(std::string(line)));
  }
  return NamedList(std::move(entries));
}

NamedList NamedList::from_column(std::string_view bytes, const std::string& column) {
  const EntryFile file(bytes);
  check_model(!file.rows.empty(), "the file has no header");
  const std::vector<std::string>& names = file.rows.front().cells;
  check_model(std::ranges::count(names, name_key(column), name_key) == 1,
              "expected one column {}, and the header has {}", in_quotes(column),
              list_in_quotes(names));
  const size_t index = std::ranges::find(names, name_key(column), name_key) - names.begin();
  std::vector<std::string> entries;
  for (const EntryRow& row : std::span(file.rows).subspan(1)) {
    check_model(row.cells.size() == names.size(), "line {}: it has {}, and the header has {}",
                row.line, counted(row.cells.size(), "cell"), names.size());
    const std::string entry = without_invisible_marks(row.cells[index]);
    if (!trim(entry).empty()) entries.emplace_back(trim(entry));
  }
  return NamedList(std::move(entries));
}

std::optional<std::string> NamedList::objection(Type type) const {
  for (const std::string& text : texts_) {
    if (type == Type::Number && !entry_number(text))
      return fmt::format("holds the text {}", in_quotes(text));
    if (type == Type::String && has_lost_digits(text))
      return fmt::format("holds {}, of which a spreadsheet has dropped digits", in_quotes(text));
  }
  return {};
}

bool NamedList::contains(std::string_view text) const {
  return std::ranges::binary_search(texts_, plain_form(text));
}

bool NamedList::contains(double number) const {
  return std::ranges::binary_search(numbers_, number);
}

}  // namespace tael::decision
