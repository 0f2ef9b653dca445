#include "decision/report/tally.h"

#include <algorithm>
#include <functional>

namespace tael::decision {

void Cases::add(std::optional<bool> is_bad) {
  ++count;
  labelled += is_bad.has_value();
  bad += is_bad.value_or(false);
}

double Cases::bad_rate() const { return share_of(bad, labelled); }

void Cases::write(int64_t total, JsonWriter& json) const {
  write_number("rate", share_of(count, total), json.member("count", count));
  if (labelled > 0) json.member("labelled", labelled).member("bad_rate", bad_rate());
}

void Cases::append_cells(int64_t total, bool with_labels, std::vector<page::Cell>& row) const {
  const double share = share_of(count, total);
  row.push_back({page::show_number(count)});
  row.push_back({.text = page::show_share(share), .bar = share});
  if (with_labels)
    row.insert(row.end(), {{page::show_number(labelled)}, {page::show_share(bad_rate())}});
}

void Cases::append_header(bool with_labels, std::vector<std::string>& header) {
  header.insert(header.end(), {"Decisions", "Share"});
  if (with_labels) header.insert(header.end(), {"Labelled", "Bad rate"});
}

Cases& Tally::operator[](std::string_view name) {
  const auto found = std::ranges::find(rows_, name, &Row::first);
  return found == rows_.end() ? rows_.emplace_back(name, Cases()).second : found->second;
}

const Cases* Tally::find(std::string_view name) const {
  const auto found = std::ranges::find(rows_, name, &Row::first);
  return found == rows_.end() ? nullptr : &found->second;
}

std::vector<Tally::Row> Tally::most_first() const {
  std::vector<Row> sorted = rows_;
  std::ranges::stable_sort(sorted, std::greater(), [](const Row& row) { return row.second.count; });
  return sorted;
}

double share_of(int64_t count, int64_t total) {
  return total == 0 ? NAN : static_cast<double>(count) / static_cast<double>(total);
}

void write_number(std::string_view key, double number, JsonWriter& json) {
  write_value(Value::of_number(number), json.key(key));
}

}  // namespace tael::decision
