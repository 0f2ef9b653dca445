#include "table/csv_layout.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "table/csv_sample.h"

namespace tael {
namespace {

// The likelier first: a file with tabs or semicolons may have commas in its numbers.
constexpr std::string_view kDelimiters = "\t;|, ";

size_t line_length(std::string_view text) {
  const size_t end = text.find_first_of("\r\n");
  if (end == text.npos) return text.size();
  return end + (text.substr(end).starts_with("\r\n") ? 2 : 1);
}

// The delimiter that Excel's first line "sep=;" names.
std::optional<char> announced_delimiter(std::string_view text) {
  if (text.starts_with('"')) text.remove_prefix(1);
  if (text.size() < 5 || !equal_ignoring_case(text.substr(0, 4), "sep=")) return std::nullopt;
  const std::string_view rest = text.substr(5, text.find_first_of("\r\n") - 5);
  const bool is_usable = text[4] == '\t' || (text[4] >= ' ' && text[4] != '"');
  if (!is_usable || rest.find_first_not_of(std::string{text[4], '"', ' '}) != rest.npos)
    return std::nullopt;
  return text[4];
}

// numpy.savetxt puts "# " before a header.
std::string_view without_comment_mark(std::string_view name) {
  return name.starts_with("# ") ? name.substr(2) : name;
}

class LayoutFinder {
 public:
  LayoutFinder(const RowSchema& schema, const TableOptions& options)
      : schema_(schema), options_(options), expected_width_(std::ssize(schema.fields())) {
    for (const Field& field : schema.fields()) known_keys_.insert(name_key(field.name));
    std::vector<std::string> others = options.ignore;
    others.insert(others.end(), {options.id, options.label});
    for (const std::string& option : others) {
      if (option.empty()) continue;
      ++expected_width_;
      if (const std::optional<int32_t> column = column_number(option))
        numbered_columns_.insert(*column);
      else
        known_keys_.insert(name_key(option));
    }
    known_keys_.erase("");
  }

  CsvLayout find(std::string_view head, bool is_all) && {
    size_t start = 0;
    int64_t line = 1;
    const std::optional<char> announced = announced_delimiter(head);
    const int64_t first_line =
        std::max<int64_t>(announced ? 2 : 1, options_.header_line.value_or(0));
    for (; line < first_line && start < head.size(); ++line)
      start += line_length(head.substr(start));

    const std::optional<char> given = options_.delimiter ? options_.delimiter : announced;
    const CsvSample sample = best_sample(head.substr(start), is_all, line,
                                         given ? std::string{*given} : std::string(kDelimiters));
    if (sample.records.empty()) {
      fail(ErrorCode::InvalidArgument, "there is no whole row with a value in it from line {} on",
           first_line);
    }
    layout_.delimiter = sample.delimiter;

    const Start found = find_start(sample);
    const std::span<const SampleRecord> records = sample.records;
    const size_t first_row = found.titles + (found.has_header ? 1 : 0);
    layout_.data_offset = start + (first_row == 0 ? 0 : records[first_row - 1].end);
    describe_columns(found.has_header ? &records[found.titles] : nullptr,
                     records.subspan(first_row), sample.usual_width);
    if (found.titles > 0) {
      layout_.notes.push_back(fmt::format("the table starts on line {}, below {}",
                                          records[found.titles].line,
                                          in_quotes(records[0].cells[0])));
    }
    return std::move(layout_);
  }

 private:
  // How many of a sample's records are titles, and whether a header follows them.
  struct Start {
    size_t titles = 0;
    bool has_header = false;
  };

  // What a record's cells hold, but for the columns that options set aside by number.
  struct Census {
    int32_t numbers = 0;
    int32_t words = 0;
    int32_t missing = 0;
  };

  Census census_of(const SampleRecord& record) const {
    Census census;
    for (int32_t column = 0; column < record.width(); ++column) {
      const std::string& cell = record.cells[column];
      if (numbered_columns_.contains(column) && record.width() > 1) continue;
      ++(means_missing(cell) ? census.missing : is_number(cell) ? census.numbers : census.words);
    }
    return census;
  }

  // The record that has the most of the expected names, and how many it has.
  std::pair<size_t, size_t> most_named(const CsvSample& sample) const {
    std::tuple<size_t, bool, bool> best;
    size_t best_index = 0;
    const size_t searched =
        options_.header_line ? std::min<int64_t>(*options_.header_line, 1) : sample.records.size();
    for (size_t i = 0; i < std::min(searched, sample.records.size()); ++i) {
      const SampleRecord& record = sample.records[i];
      std::set<std::string> keys;
      int32_t filled = 0;
      for (const std::string& cell : record.cells) {
        std::string key = name_key(without_comment_mark(cell));
        filled += !key.empty();
        if (known_keys_.contains(key) && (i == 0 || !is_number(cell))) keys.insert(std::move(key));
      }
      const std::tuple merit(keys.size(), record.width() == sample.usual_width,
                             2 * filled > record.width());
      if (merit > best) std::tie(best, best_index) = std::pair(merit, i);
    }
    return {best_index, std::get<0>(best)};
  }

  CsvSample best_sample(std::string_view text, bool is_all, int64_t line,
                        std::string_view delimiters) const {
    // "id,x" above "1,5" is two columns, not one with a decimal comma.
    const bool may_be_one_column =
        text.substr(0, line_length(text)).find_first_of("\t;|,") == text.npos;
    std::optional<CsvSample> best;
    std::tuple<size_t, bool, bool, int64_t> best_merit;
    for (const char delimiter : delimiters) {
      CsvSample sample(text, is_all, line, delimiter);
      const auto [header, names] = most_named(sample);
      const int32_t width = names > 0 ? sample.records[header].width() : sample.usual_width;
      const bool fits = width == expected_width_ && (width > 1 || may_be_one_column);
      const std::tuple merit(names, fits, width > 1 && (delimiter != ' ' || fits),
                             std::ranges::count(sample.records, width, &SampleRecord::width));
      if (!best || merit > best_merit)
        std::tie(best, best_merit) = std::pair(std::move(sample), merit);
    }
    return std::move(*best);
  }

  Start find_start(const CsvSample& sample) {
    if (options_.header_line) return {0, *options_.header_line > 0};
    const auto [header, names] = most_named(sample);
    if (names == 0) return start_by_content(sample);
    for (const SampleRecord& title : std::span(sample.records).first(header)) {
      const Census census = census_of(title);
      if (title.width() != sample.records[header].width() || census.numbers <= census.words)
        continue;
      fail(ErrorCode::InvalidArgument,
           "line {} looks like a row, but the header comes after it, on line {}. To skip all that "
           "is above the header, give {} {}",
           title.line, sample.records[header].line, options_.flag("header-line"),
           sample.records[header].line);
    }
    return {header, true};
  }

  // With no name to go by, a header is a record of words above the first numbers.
  Start start_by_content(const CsvSample& sample) {
    std::optional<size_t> first_mixed;   // Words and numbers, in a record of another width.
    std::optional<size_t> sparse_words;  // A padded title, if a header follows.
    size_t i = 0;
    for (; i < sample.records.size(); ++i) {
      const SampleRecord& record = sample.records[i];
      const Census census = census_of(record);
      const bool is_full = std::abs(record.width() - sample.usual_width) <= (record.width() > 1);
      if (census.words == 0 || (is_full && census.numbers > 0)) break;
      if (census.numbers > 0 && !first_mixed) first_mixed = i;
      if (!is_full) continue;
      if (could_be_row(record)) refuse_doubtful_header(record, "holds only text, as a row may");
      if (census.words > census.missing || census.words >= schema_.fields().size())
        return {i, true};
      sparse_words = i;
    }
    if (sparse_words)
      refuse_doubtful_header(sample.records[*sparse_words], "has words, but in few of its cells");
    if (i == sample.records.size()) return {0, false};
    if (counts_columns(sample.records[i]))
      refuse_doubtful_header(sample.records[i], "counts 0, 1 and so on, as pandas' header does");
    return {first_mixed.value_or(i), false};
  }

  // Whether a record without numbers has its words only where the model takes text.
  bool could_be_row(const SampleRecord& record) const {
    const auto text_fields = std::ranges::count(schema_.fields(), false, &Field::takes_number);
    const bool has_names = std::ranges::any_of(schema_.fields(), &Field::needs_name);
    return (!has_names || options_.by_position) && census_of(record).words <= text_fields;
  }

  bool counts_columns(const SampleRecord& record) const {
    int32_t next = 0;
    for (int32_t column = 0; column < record.width(); ++column) {
      const std::string_view cell = trim(record.cells[column]);
      if (cell == std::to_string(next))
        ++next;
      else if (!numbered_columns_.contains(column) && !(column == 0 && cell.empty()))
        return false;
    }
    return next > 1;
  }

  [[noreturn]] void refuse_doubtful_header(const SampleRecord& record, std::string_view why) const {
    fail(ErrorCode::InvalidArgument,
         "line {0} may be a header or a row: it {1}. Give {2} {0} or {3}", record.line, why,
         options_.flag("header-line"), options_.flag("no-header"));
  }

  void describe_columns(const SampleRecord* names, std::span<const SampleRecord> rows,
                        int32_t usual_width) {
    Header& header = layout_.header;
    header.width = names != nullptr ? names->width() : usual_width;
    const auto is_empty_in_rows = [&](int32_t column) {
      return std::ranges::all_of(rows, [&](const SampleRecord& row) {
        return column >= row.width() || trim(row.cells[column]).empty();
      });
    };
    if (names != nullptr) {
      header.names = names->cells;
      if (header.names[0] == "#" && layout_.delimiter == ' ' && header.width > 1) {
        header.names.erase(header.names.begin());
        --header.width;
      }
      const std::string_view first = without_comment_mark(header.names[0]);
      if (!known_keys_.contains(name_key(header.names[0]))) header.names[0] = std::string(first);
      // Some programs end every row with a delimiter but not the header, or the reverse.
      const auto all_have = [&](int32_t width) {
        return !rows.empty() &&
               std::ranges::count(rows, width, &SampleRecord::width) == rows.size();
      };
      if (all_have(header.width + 1) && is_empty_in_rows(header.width))
        ++header.width;
      else if (all_have(header.width - 1) && trim(header.names.back()).empty())
        --header.width;
      header.names.resize(header.width);
    } else if (!options_.header_line) {
      layout_.notes.emplace_back("it has no header, so its columns go by position");
    }
    for (int32_t column = 0; column < header.width; ++column) {
      const bool is_unnamed =
          names != nullptr ? trim(header.names[column]).empty() : column + 1 == header.width;
      if (is_unnamed && is_empty_in_rows(column)) header.blank.push_back(column);
    }
  }

  const RowSchema& schema_;
  const TableOptions& options_;
  int32_t expected_width_;
  std::set<std::string> known_keys_;
  std::set<int32_t> numbered_columns_;
  CsvLayout layout_;
};

}  // namespace

CsvLayout find_csv_layout(std::string_view head, bool is_all, const RowSchema& schema,
                          const TableOptions& options) {
  return LayoutFinder(schema, options).find(head, is_all);
}

}  // namespace tael
