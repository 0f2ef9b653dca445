#include "page/page.h"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "base/utf8.h"

namespace tael::page {
namespace {

std::string_view class_of(Tone tone) {
  constexpr std::array<std::string_view, 4> kClasses = {"", "good", "warn", "bad"};
  return kClasses[static_cast<size_t>(tone)];
}

std::string bar_of(const Cell& cell) {
  if (!cell.bar) return {};
  return fmt::format(R"(<span class="bar"><i style="width:{:.1f}%"></i></span>)",
                     *cell.bar > 0 ? 100 * std::min(*cell.bar, 1.0) : 0);
}

std::string remark_of(const Cell& cell) {
  return cell.remark.empty() ? "" : fmt::format(" <small>{}</small>", escaped(cell.remark));
}

}  // namespace

std::string as_text(const Table& table) {
  std::vector<std::vector<std::string>> lines = {table.header};
  for (const std::vector<Cell>& row : table.rows) {
    lines.emplace_back();
    for (const Cell& cell : row) lines.back().push_back(cell.text);
  }
  std::vector<size_t> widths(table.header.size());
  for (std::vector<std::string>& line : lines) {
    for (size_t i = 0; i < line.size(); ++i) {
      std::ranges::replace_if(line[i], [](unsigned char c) { return c < ' '; }, ' ');
      widths.at(i) = std::max(widths.at(i), to_utf32(line[i]).size());
    }
  }
  std::string text;
  for (const std::vector<std::string>& line : lines) {
    for (size_t i = 0; i < line.size(); ++i) {
      const std::string padding(widths[i] - to_utf32(line[i]).size(), ' ');
      text +=
          (i == 0 ? "" : "  ") + (i < table.text_columns ? line[i] + padding : padding + line[i]);
    }
    text += '\n';
  }
  return text;
}

Page::Page(std::string_view title) : title_(escaped(title)) {}

void Page::heading(std::string_view text) {
  if (headings_.empty()) summary_size_ = body_.size();
  headings_.push_back(escaped(text));
  body_ += fmt::format("<h2 id=\"part-{}\">{}</h2>\n", headings_.size(), headings_.back());
}

void Page::subheading(std::string_view text) {
  body_ += fmt::format("<h3>{}</h3>\n", escaped(text));
}
void Page::paragraph(std::string_view text) { body_ += fmt::format("<p>{}</p>\n", escaped(text)); }

void Page::list(const std::vector<Cell>& items) {
  if (items.empty()) return;
  body_ += R"(<ul class="card list">)";
  for (const Cell& item : items)
    body_ += fmt::format(R"(<li class="{}"><span>{}</span></li>)", class_of(item.tone),
                         escaped(item.text));
  body_ += "</ul>\n";
}

void Page::figures(const std::vector<Figure>& figures) {
  body_ += R"(<div class="figures">)";
  for (const Figure& each : figures) {
    body_ += fmt::format(R"(<div><span>{}</span><b class="{}">{}</b></div>)", escaped(each.label),
                         class_of(each.tone), escaped(each.value));
  }
  body_ += "</div>\n";
}

void Page::table(const Table& table) {
  const auto kind = [&](size_t column) { return column < table.text_columns ? "" : "number"; };
  body_ += R"(<div class="card"><table><thead><tr>)";
  for (size_t i = 0; i < table.header.size(); ++i) {
    const bool has_bars = !table.rows.empty() && i < table.rows[0].size() && table.rows[0][i].bar;
    body_ += fmt::format(R"(<th class="{}{}">{}</th>)", kind(i), has_bars ? " barred" : "",
                         escaped(table.header[i]));
  }
  body_ += "</tr></thead>\n";
  for (const std::vector<Cell>& row : table.rows) {
    body_ += "<tr>";
    for (size_t i = 0; i < row.size(); ++i) {
      body_ += fmt::format(R"(<td class="{} {}{}">{}{}{}</td>)", kind(i), class_of(row[i].tone),
                           row[i].is_code ? " code" : "", escaped(row[i].text), bar_of(row[i]),
                           remark_of(row[i]));
    }
    body_ += "</tr>\n";
  }
  body_ += "</table></div>\n";
}

void Page::add_chart(std::string_view figure) {
  constexpr std::string_view kEnd = "</section>\n";
  if (body_.ends_with(kEnd))
    body_.resize(body_.size() - kEnd.size());
  else
    body_ += R"(<section class="charts">)";
  body_ += fmt::format("{}\n{}", figure, kEnd);
}

std::string Page::html() const {
  constexpr size_t kLeastForContents = 3;
  std::string body = body_;
  if (headings_.size() >= kLeastForContents) {
    std::string links;
    for (size_t i = 0; i < headings_.size(); ++i)
      links += fmt::format(R"(<li><a href="#part-{}">{}</a></li>)", i + 1, headings_[i]);
    body.insert(
        summary_size_,
        fmt::format("<nav class=\"card contents\"><b>Contents</b><ol>{}</ol></nav>\n", links));
  }
  return fmt::format(R"(<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{0}</title><style>{1}</style></head>
<body><main class="report"><h1>{0}</h1>
{2}</main></body></html>
)",
                     title_, style_sheet(), body);
}

}  // namespace tael::page
