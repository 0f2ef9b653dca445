#pragma once

#include <cstdio>
#include <optional>
#include <string>
#include <vector>

#include "cli/command.h"
#include "decision/engine/stores.h"
#include "decision/log/reader.h"

namespace tael::cli {

// Where a command that decides, or adds events, keeps them.
class StoreFlags {
 public:
  Options options(const std::string& state_help);
  // Its warnings go to standard error.
  decision::StoreOptions resolve() const;

 private:
  decision::StoreOptions given_;
  std::string store_ = "embedded";
};

// Which logs a command reads, and which of their records.
class LogFlags {
 public:
  Options folder_options();
  Options filter_options();

  const std::vector<std::string>& folders() const { return folders_; }
  const std::string& key_file() const { return key_file_; }
  decision::LogReader open(bool tolerates_damage = false) const {
    return {folders_, key_file_, tolerates_damage};
  }
  decision::LogFilter filter() const;

 private:
  std::vector<std::string> folders_;
  std::string key_file_;
  decision::LogFilter filter_;
  std::string since_;
  std::string until_;
  bool shadows_ = false;
};

// Throws NotFound for an id in the filter that no record has.
void require_ids(decision::LogReader& reader, decision::LogFilter filter);

Options redis_options(decision::RedisOptions& redis);
// With the password that the environment gives.
decision::RedisOptions with_password(decision::RedisOptions redis);

// To standard output. Throws if it cannot.
void print_text(std::string_view text);

}  // namespace tael::cli
