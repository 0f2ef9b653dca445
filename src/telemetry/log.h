#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

// The server's log, on standard error: a line for each event, with named fields. Nothing that came
// in an inference request may be passed to it. Any thread may call these.

namespace tael {

enum class LogLevel { Debug, Info, Warning, Error };
enum class LogFormat { Text, Json };

struct LogField {
  std::string_view name;
  std::string value;
};

// Call it before any other thread logs.
void configure_log(LogFormat format, LogLevel least);

bool logs(LogLevel level);
void log(LogLevel level, std::string_view event, std::initializer_list<LogField> fields = {});

}  // namespace tael
