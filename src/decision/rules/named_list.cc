#include "decision/rules/named_list.h"

#include <algorithm>

#include "base/hash.h"
#include "base/strings.h"
#include "decision/rules/entries.h"

namespace tael::decision {

NamedList::NamedList(std::vector<std::string> entries) : texts_(std::move(entries)) {
  std::ranges::sort(texts_);
  texts_.erase(std::unique(texts_.begin(), texts_.end()), texts_.end());
  for (const std::string& text : texts_) {
    if (const std::optional<double> number = entry_number(text)) numbers_.push_back(*number);
  }
  std::ranges::sort(numbers_);
}

NamedList NamedList::from_lines(std::string_view text) {
  const std::string decoded = decode_entries(text);
  std::vector<std::string> entries;
  for (size_t start = 0; start < decoded.size();) {
    const size_t end = std::min(decoded.find_first_of("\r\n", start), decoded.size());
    const std::string_view entry = trim(std::string_view(decoded).substr(start, end - start));
    if (!entry.empty() && entry[0] != '#') entries.emplace_back(entry);
    start = end + 1;
  }
  return NamedList(std::move(entries));
}

const std::string* NamedList::first_non_number() const {
  const auto found =
      std::ranges::find_if(texts_, [](const std::string& text) { return !entry_number(text); });
  return found == texts_.end() ? nullptr : &*found;
}

bool NamedList::contains(std::string_view text) const {
  return std::binary_search(texts_.begin(), texts_.end(), text);
}

bool NamedList::contains(double number) const {
  return std::ranges::binary_search(numbers_, number);
}

uint64_t NamedList::checksum() const {
  uint64_t sum = 0;
  for (const std::string& text : texts_) sum += tael::checksum(text);
  return sum;
}

}  // namespace tael::decision
