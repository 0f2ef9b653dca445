#include "decision/log/log_position.h"

#include "base/error.h"
#include "base/hex.h"
#include "base/strings.h"
#include "net/headers.h"

namespace tael::decision {

LogPosition::LogPosition(std::string_view text, bool is_of_one_folder)
    : is_of_one_folder_(is_of_one_folder) {
  for (std::string_view rest = text; !rest.empty();) {
    std::string_view part = net::take_item(rest, ',');
    const std::string label(is_of_one_folder ? "" : net::take_item(part, ':'));
    const std::optional<int64_t> sequence = net::parse_count(part);
    if (!sequence || !read_.emplace(label, *sequence).second)
      fail(ErrorCode::InvalidArgument, "{} is not a position in this log", in_quotes(text));
  }
}

std::string LogPosition::label_of(const RecordSource& source) const {
  return is_of_one_folder_ ? "" : to_hex(sha256(source.name()).view(4));
}

LogRanges LogPosition::unread(LogReader& reader) const {
  LogRanges ranges = reader.extents();
  for (size_t i = 0; i < ranges.size(); ++i) {
    if (const auto read = read_.find(label_of(reader.source(i))); read != read_.end())
      ranges[i].first = std::max(ranges[i].first, read->second + 1);
  }
  return ranges;
}

void LogPosition::advance(const RecordSource& source, int64_t sequence) {
  int64_t& read = read_[label_of(source)];
  read = std::max(read, sequence);
}

std::string LogPosition::text() const {
  std::vector<std::string> parts;
  for (const auto& [label, sequence] : read_)
    parts.push_back(fmt::format("{}{}{}", label, label.empty() ? "" : ":", sequence));
  return join(parts, ",");
}

}  // namespace tael::decision
