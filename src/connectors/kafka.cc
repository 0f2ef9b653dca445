#include "connectors/kafka.h"

#include <algorithm>
#include <sstream>

#include "base/error.h"
#include "base/file.h"
#include "base/strings.h"

namespace tael {

std::map<std::string, std::string> read_kafka_properties(const std::string& path) {
  std::map<std::string, std::string> properties;
  std::istringstream lines{std::string(read_file(path).text())};
  int64_t number = 1;
  for (std::string whole; std::getline(lines, whole); ++number) {
    if (whole.ends_with('\r')) whole.pop_back();
    if (whole.starts_with("\uFEFF")) whole.erase(0, 3);
    const std::string_view line = trim(whole);
    if (line.empty() || line[0] == '#') continue;
    const size_t sign = line.find('=');
    // The line may hold a password, so the message does not quote it.
    if (sign == line.npos)
      fail(ErrorCode::InvalidArgument, "{}:{}: expected NAME=VALUE", path, number);
    properties[std::string(trim(line.substr(0, sign)))] = trim(line.substr(sign + 1));
  }
  return properties;
}

void check_topic_name(std::string_view topic) {
  const auto is_allowed = [](unsigned char c) {
    return c < 128 && (std::isalnum(c) != 0 || c == '.' || c == '_' || c == '-');
  };
  if (topic.empty() || topic.size() > 249 || !std::ranges::all_of(topic, is_allowed)) {
    fail(ErrorCode::InvalidArgument,
         "{} cannot be a topic, whose name has only letters, digits, '.', '_' and '-'",
         in_quotes(topic));
  }
}

}  // namespace tael
