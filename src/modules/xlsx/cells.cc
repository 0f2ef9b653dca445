#include "modules/xlsx/cells.h"

#include <charconv>
#include <utility>

#include <fmt/core.h>

#include "base/strings.h"
#include "base/utf8.h"
#include "table/plain_number.h"

namespace tael::xlsx {
namespace {

constexpr int64_t kMostRows = 1 << 20;
constexpr int64_t kMostColumns = 1 << 14;

struct Position {
  int64_t row = -1;
  int64_t column = -1;

  auto operator<=>(const Position&) const = default;
};

// "B3" is the row 2 and the column 1.
Position parse_position(std::string_view text) {
  int64_t column = 0;
  for (; !text.empty() && text[0] >= 'A' && text[0] <= 'Z' && column <= kMostColumns;
       text.remove_prefix(1))
    column = column * 26 + (text[0] - 'A' + 1);
  return {parse_index(text) - 1, column - 1};
}

std::string name_of(Position position) {
  std::string letters;
  for (int64_t column = position.column + 1; column > 0; column = (column - 1) / 26)
    letters.insert(0, 1, static_cast<char>('A' + (column - 1) % 26));
  return letters + std::to_string(position.row + 1);
}

// XML cannot hold some characters, so a workbook writes a carriage return, say, as _x000D_.
std::string unescaped(std::string text) {
  if (text.find("_x") == text.npos) return text;
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    uint16_t code = 0;
    if (at + 6 < text.size() && text.compare(at, 2, "_x") == 0 && text[at + 6] == '_' &&
        std::from_chars(&text[at + 2], &text[at + 6], code, 16).ptr == &text[at + 6]) {
      append_utf8(code, plain);
      at += 6;
    } else {
      plain += text[at];
    }
  }
  return plain;
}

class SheetReader : public XmlHandler {
 public:
  SheetReader(SheetContext& context, Sheet& sheet) : context_(context), sheet_(sheet) {}

 private:
  void open(std::string_view element, const Attributes& attributes) override {
    if (element == "sheetData") {
      is_in_data_ = true;
    } else if (!is_in_data_) {
      if (element == "mergeCell") add_merge(attributes["ref"]);
    } else if (element == "c") {
      open_cell(attributes);
    } else if (element == "v") {
      is_in_value_ = true;
    } else if (element == "f") {
      has_formula_ = true;
    } else if (element == "row") {
      const std::string_view number = attributes["r"];
      position_ = {number.empty() ? position_.row + 1 : parse_index(number) - 1, -1};
    } else {
      runs_.open(element);
    }
  }

  void close(std::string_view element) override {
    is_in_value_ = false;
    is_in_data_ &= element != "sheetData";
    if (is_in_data_ && element == "c") close_cell();
    runs_.close(element);
  }

  void add_text(std::string_view text) override {
    if (is_in_value_) value_ += text;
    runs_.add_text(text);
  }

  void open_cell(const Attributes& attributes) {
    const std::string_view name = attributes["r"];
    position_ = name.empty() ? Position{position_.row, position_.column + 1} : parse_position(name);
    if (position_.row < 0 || position_.row >= kMostRows || position_.column < 0 ||
        position_.column >= kMostColumns)
      refuse_damaged("a cell lies outside its sheet");
    type_ = attributes["t"];
    const std::string_view style = attributes["s"];
    style_ = style.empty() ? 0 : parse_index(style);
    value_.clear();
    has_formula_ = false;
  }

  void close_cell() {
    // A library that writes formulas cannot calculate them, and leaves no result or a zero.
    if (has_formula_ && sheet_.problem.empty() &&
        (value_.empty() ? type_ != "str" : value_ == "0" && context_.awaits_calculation)) {
      sheet_.problem = fmt::format(
          "the formula in {} has never been calculated; open the workbook in a spreadsheet, and "
          "save it",
          name_of(position_));
    }
    // Some programs write a number beside the text, which is what a spreadsheet shows.
    if (std::string text = runs_.take(); !text.empty()) return add_own_text(std::move(text));
    if (value_.empty()) return;
    if (type_ == "s") {
      const auto index = static_cast<size_t>(parse_index(value_));
      if (index >= context_.shared_count) refuse_damaged("a cell names a text that is not there");
      if (!context_.texts[index].empty()) add_cell().text = &context_.texts[index];
    } else if (type_ == "b") {
      add_own_text(value_ == "1" || value_ == "true" ? "TRUE" : "FALSE");
    } else if (type_.empty() || type_ == "n") {
      add_number();
    } else {
      add_own_text(unescaped(value_));  // A formula's text, an error, or a date in ISO 8601.
    }
  }

  void add_number() {
    Sheet::Cell& cell = add_cell();
    const NumberFormats::Meaning meaning = context_.formats.of_style(style_);
    cell.kind = meaning.kind;
    cell.least_digits = meaning.least_digits;
    if (!parse_plain_number(trim(value_), '.', cell.number))
      refuse_damaged(fmt::format("the number in {} is {}", name_of(position_), in_quotes(value_)));
    // Days before the 29 February that Excel gives to 1900, such as the usual stand-in for no date.
    if (cell.kind == Sheet::Kind::Time && !context_.counts_from_1904 && cell.number >= 1 &&
        cell.number < 60)
      ++cell.number;
  }

  void add_own_text(std::string text) {
    if (!text.empty()) add_cell().text = &context_.texts.emplace_back(std::move(text));
  }

  Sheet::Cell& add_cell() {
    if (position_ <= std::exchange(last_added_, position_))
      refuse_damaged(fmt::format("the cell {} is out of order", name_of(position_)));
    return sheet_.cells.emplace_back(
        Sheet::Cell{static_cast<int32_t>(position_.row), static_cast<int16_t>(position_.column)});
  }

  void add_merge(std::string_view range) {
    const Position first = parse_position(range.substr(0, range.find(':')));
    const Position last = parse_position(range.substr(range.find(':') + 1));
    if (last.row <= first.row || last.row >= kMostRows) return;
    sheet_.merges.push_back({static_cast<int32_t>(first.column), static_cast<int32_t>(first.row),
                             static_cast<int32_t>(last.row)});
  }

  SheetContext& context_;
  Sheet& sheet_;
  bool is_in_data_ = false;
  Position last_added_;

  // The cell that is open.
  Position position_;
  std::string type_;
  size_t style_ = 0;
  bool has_formula_ = false;
  bool is_in_value_ = false;
  std::string value_;
  TextRuns runs_;
};

}  // namespace

void TextRuns::open(std::string_view element) {
  is_in_guide_ |= element == "rPh";
  is_in_run_ = element == "t" && !is_in_guide_;
}

void TextRuns::close(std::string_view element) {
  is_in_guide_ &= element != "rPh";
  is_in_run_ = false;
}

void TextRuns::add_text(std::string_view text) {
  if (is_in_run_) text_ += text;
}

std::string TextRuns::take() { return unescaped(std::exchange(text_, {})); }

void SharedTexts::close(std::string_view element) {
  runs_.close(element);
  if (element == "si") texts_.push_back(runs_.take());
}

void read_sheet(Package& package, const std::string& part, SheetContext& context, Sheet& sheet) {
  SheetReader reader(context, sheet);
  package.parse(part, reader);
}

}  // namespace tael::xlsx
