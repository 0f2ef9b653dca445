#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "connectors/source_client.h"

// This folder has Tael's view of the servers that a bank already runs: PostgreSQL here, and Kafka
// in kafka.h. Each is a thin interface over that server's own client library, which a module
// implements (base/module.h), so a program that uses neither loads neither. What is kept there, and
// why, is the business of the layers above.

namespace tael {

// What a statement returned, in PostgreSQL's binary form.
class PostgresRows {
 public:
  virtual ~PostgresRows() = default;

  virtual int size() const = 0;
  // Of a column of text or bytea. Null is empty.
  virtual std::string_view bytes(int row, int column) const = 0;
  // Of a column of bigint. Null is 0.
  int64_t integer(int row, int column) const;
  std::string text(int row, int column) const { return std::string(bytes(row, column)); }
};

// One thread at a time. A call throws Unavailable if the server refuses it, or does not answer in
// time. The connection is then in no known state, and must be replaced.
class PostgresConnection {
 public:
  virtual ~PostgresConnection() = default;

  // `sql` has $1, $2 and so on, and each argument is a whole number or a text. See as_bytea().
  template <class... Arguments>
  std::unique_ptr<PostgresRows> query(const std::string& sql, const Arguments&... arguments) {
    return execute(sql, std::vector<std::string>{as_argument(arguments)...});
  }
  // Several statements, with no arguments.
  virtual void run_script(const std::string& sql) = 0;
  // `sql` is a COPY FROM STDIN, and `rows` is what a CopyWriter wrote.
  virtual void copy(const std::string& sql, std::string_view rows) = 0;

 private:
  virtual std::unique_ptr<PostgresRows> execute(const std::string& sql,
                                                std::span<const std::string> arguments) = 0;

  static std::string as_argument(int64_t number) { return std::to_string(number); }
  static std::string as_argument(std::string_view text) { return std::string(text); }
};

class Postgres {
 public:
  static constexpr std::string_view kModuleName = "postgres";

  virtual ~Postgres() = default;

  // libpq finds a password that the URL lacks in PGPASSWORD or in
  // ~/.pgpass.
  virtual std::unique_ptr<PostgresConnection> connect(const std::string& url) const = 0;
  // The same URL without its passwords, which is safe to log and to store.
  virtual std::string address(const std::string& url) const = 0;

  virtual std::unique_ptr<SourceClient> open_source(const SourceSettings& settings) const = 0;
};

bool is_postgres_url(std::string_view text);

// Any bytes, as an argument for a bytea.
std::string as_bytea(std::string_view bytes);

// Writes rows in the text format of COPY.
class CopyWriter {
 public:
  CopyWriter& null();
  CopyWriter& integer(int64_t number);
  CopyWriter& bytes(std::string_view value);
  // PostgreSQL's text and jsonb cannot hold the character 0, so in these two it becomes U+FFFD. An
  // empty one is null.
  CopyWriter& text(std::string_view value);
  CopyWriter& json(std::string_view value);
  void end_row() { rows_.back() = '\n'; }

  const std::string& rows() const { return rows_; }

 private:
  std::string rows_;
};

}  // namespace tael
