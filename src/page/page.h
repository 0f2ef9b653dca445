#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "page/charts.h"
#include "page/markup.h"

// Reports are sent by mail and filed for auditors, so each is one HTML file that runs no script and
// fetches nothing. A caller adds headings, figures, tables and charts to a Page as plain values,
// and never writes markup itself. Charts are drawn as SVG (charts.h), and all text is escaped on
// its way in (markup.h), so that a customer's name cannot become part of the page.

namespace tael::page {

enum class Tone : uint8_t { Plain, Good, Warning, Bad };

// A headline figure.
struct Figure {
  std::string label;
  std::string value;
  Tone tone = Tone::Plain;
};

struct Cell {
  std::string text;
  Tone tone = Tone::Plain;
  std::optional<double> bar;  // From 0 to 1: drawn beside the text.
  bool is_code = false;       // Such as a hash, which may be broken anywhere.
  std::string remark;         // Such as an interval. It is set in small type, under the text.
};

struct Table {
  std::vector<std::string> header;
  std::vector<std::vector<Cell>> rows;
  size_t text_columns = 1;  // The columns after these hold numbers, and are set to the right.
};

// For a terminal, with the columns lined up.
std::string as_text(const Table& table);

// One HTML page that needs no other file and runs no script. Every string given is shown as text.
class Page {
 public:
  explicit Page(std::string_view title);

  // What comes before the first heading is the summary. A page with several headings lists them
  // after that, as its contents.
  void heading(std::string_view text);
  void subheading(std::string_view text);
  void paragraph(std::string_view text);
  // Each item is marked with its tone.
  void list(const std::vector<Cell>& items);
  void figures(const std::vector<Figure>& figures);
  void table(const Table& table);
  // Charts that follow one another stand side by side.
  void chart(const BarChart& chart) { add_chart(draw(chart)); }
  void chart(const LineChart& chart) { add_chart(draw(chart)); }

  std::string html() const;

 private:
  void add_chart(std::string_view figure);

  std::string title_;
  std::string body_;
  size_t summary_size_ = 0;
  std::vector<std::string> headings_;
};

}  // namespace tael::page
