#include "telemetry/log.h"

#include <algorithm>

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "json/writer.h"

namespace tael {
namespace {

class Log {
 public:
  Log() { configure(LogFormat::Text, LogLevel::Info); }

  void configure(LogFormat format, LogLevel least) {
    format_ = format;
    logger_.set_level(level_of(least));
    logger_.set_pattern(format == LogFormat::Json
                            ? R"({"time":"%Y-%m-%dT%H:%M:%S.%fZ","level":"%l",%v})"
                            : "%Y-%m-%dT%H:%M:%S.%eZ %l %v",
                        spdlog::pattern_time_type::utc);
  }

  bool takes(LogLevel level) const { return logger_.should_log(level_of(level)); }

  void write(LogLevel level, std::string_view event, std::initializer_list<LogField> fields) {
    const std::string line =
        format_ == LogFormat::Json ? as_json(event, fields) : as_text(event, fields);
    logger_.log(level_of(level), spdlog::string_view_t(line));
  }

 private:
  static spdlog::level::level_enum level_of(LogLevel level) {
    using namespace spdlog::level;
    constexpr level_enum kLevels[] = {debug, info, warn, err};
    return kLevels[static_cast<int>(level)];
  }

  static std::string as_json(std::string_view event, std::initializer_list<LogField> fields) {
    std::string line;
    JsonWriter json(line);
    json.member("event", event);
    for (const LogField& field : fields) json.member(field.name, field.value);
    return line;
  }

  static std::string as_text(std::string_view event, std::initializer_list<LogField> fields) {
    const auto is_bare = [](unsigned char c) { return c > ' ' && c != '"' && c < 0x7F; };
    std::string line(event);
    for (const LogField& field : fields) {
      line.append(" ").append(field.name).append("=");
      if (!field.value.empty() && std::ranges::all_of(field.value, is_bare))
        line += field.value;
      else
        JsonWriter(line).value(field.value);  // So that no value can start a line of its own.
    }
    return line;
  }

  spdlog::logger logger_{"tael", std::make_shared<spdlog::sinks::stderr_sink_mt>()};
  LogFormat format_ = LogFormat::Text;
};

Log& the_log() {
  static Log instance;
  return instance;
}

}  // namespace

void configure_log(LogFormat format, LogLevel least) { the_log().configure(format, least); }

bool logs(LogLevel level) { return the_log().takes(level); }

void log(LogLevel level, std::string_view event, std::initializer_list<LogField> fields) {
  if (logs(level)) the_log().write(level, event, fields);
}

}  // namespace tael
