// PostgreSQL, through libpq. Its blocking calls have no time limit, so this uses those that do not
// block.

#include "connectors/postgres.h"

#include <map>
#include <utility>

#include <libpq-fe.h>
#include <poll.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/module.h"
#include "base/strings.h"
#include "modules/postgres/query_source.h"
#include "net/url.h"

namespace tael {
namespace {

// For the server to take or to give anything at all.
constexpr int kPatienceMilliseconds = 30'000;

using ResultPtr = std::unique_ptr<PGresult, decltype(&PQclear)>;

class LibpqRows final : public PostgresRows {
 public:
  explicit LibpqRows(ResultPtr result) : result_(std::move(result)) {}

  int size() const override { return PQntuples(result_.get()); }
  std::string_view bytes(int row, int column) const override {
    return {PQgetvalue(result_.get(), row, column),
            static_cast<size_t>(PQgetlength(result_.get(), row, column))};
  }

 private:
  ResultPtr result_;
};

class LibpqConnection final : public PostgresConnection {
 public:
  LibpqConnection(const std::string& url, std::string address) : address_(std::move(address)) {
    // What the URL says outweighs what comes before it.
    const char* names[] = {"connect_timeout", "application_name", "dbname", "client_encoding",
                           nullptr};
    const char* values[] = {"5", "tael", url.c_str(), "UTF8", nullptr};
    handle_.reset(PQconnectdbParams(names, values, 1));
    require(PQstatus(handle_.get()) == CONNECTION_OK && PQsetnonblocking(handle_.get(), 1) == 0);
    PQsetNoticeProcessor(handle_.get(), [](void*, const char*) {}, nullptr);
  }

  void run_script(const std::string& sql) override {
    require(PQsendQuery(handle_.get(), sql.c_str()) == 1);
    last_result();
  }

  void copy(const std::string& sql, std::string_view rows) override {
    constexpr size_t kPiece = 1 << 20;
    require(PQsendQuery(handle_.get(), sql.c_str()) == 1);
    next_result();
    for (size_t at = 0; at < rows.size(); at += kPiece) {
      const std::string_view piece = rows.substr(at, kPiece);
      require(PQputCopyData(handle_.get(), &rows[at], static_cast<int>(piece.size())) == 1);
      flush();
    }
    require(PQputCopyEnd(handle_.get(), nullptr) == 1);
    last_result();
  }

 private:
  std::unique_ptr<PostgresRows> execute(const std::string& sql,
                                        std::span<const std::string> arguments) override {
    std::vector<const char*> values;
    for (const std::string& argument : arguments) values.push_back(argument.c_str());
    require(PQsendQueryParams(handle_.get(), sql.c_str(), static_cast<int>(values.size()), nullptr,
                              values.data(), nullptr, nullptr, 1) == 1);
    return std::make_unique<LibpqRows>(last_result());
  }

  // The lines after the first may quote a row.
  [[noreturn]] void raise(std::string_view message) const {
    fail(ErrorCode::Unavailable, "PostgreSQL at {}: {}", address_,
         trim(message.substr(0, message.find('\n'))));
  }
  void require(bool holds) const {
    if (!holds) raise(PQerrorMessage(handle_.get()));
  }

  void wait_for(short events) {
    pollfd socket{PQsocket(handle_.get()), events};
    require(socket.fd >= 0);
    if (poll(&socket, 1, kPatienceMilliseconds) == 0) raise("it did not answer in time");
    require(PQconsumeInput(handle_.get()) == 1);
  }

  void flush() {
    for (int left = PQflush(handle_.get()); left != 0; left = PQflush(handle_.get())) {
      require(left > 0);
      wait_for(POLLIN | POLLOUT);
    }
  }

  // Null after the last.
  ResultPtr next_result() {
    flush();
    while (PQisBusy(handle_.get()) == 1) wait_for(POLLIN);
    ResultPtr result(PQgetResult(handle_.get()), PQclear);
    if (result != nullptr && PQresultStatus(result.get()) == PGRES_FATAL_ERROR)
      raise(PQresultErrorMessage(result.get()));
    return result;
  }

  ResultPtr last_result() {
    ResultPtr last(nullptr, PQclear);
    while (ResultPtr result = next_result()) last = std::move(result);
    return last;
  }

  const std::string address_;
  std::unique_ptr<PGconn, decltype(&PQfinish)> handle_{nullptr, PQfinish};
};

class Libpq final : public Postgres {
 public:
  std::unique_ptr<PostgresConnection> connect(const std::string& url) const override {
    return std::make_unique<LibpqConnection>(url, address(url));
  }

  std::unique_ptr<SourceClient> open_source(const SourceSettings& settings) const override {
    address(settings.url);  // It throws for one that cannot be read.
    return open_query_source(settings);
  }

  std::string address(const std::string& url) const override {
    const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> options(
        PQconninfoParse(url.c_str(), nullptr), PQconninfoFree);
    // libpq's own message would quote the password.
    if (options == nullptr) {
      fail(ErrorCode::InvalidArgument,
           "PostgreSQL's URL cannot be read: it is postgresql://[USER@]HOST[:PORT]/DATABASE");
    }
    std::map<std::string, std::string> settings;
    for (const PQconninfoOption* option = options.get(); option->keyword != nullptr; ++option) {
      const bool is_password = option->dispchar[0] == '*';
      if (option->val != nullptr && !is_password)
        settings[option->keyword] = net::percent_encode(option->val);
    }
    const auto take = [&](const char* name, std::string_view before, std::string_view after = "") {
      const auto setting = settings.extract(name);
      return setting ? fmt::format("{}{}{}", before, setting.mapped(), after) : "";
    };
    std::string text = "postgresql://" + take("user", "", "@");
    // A list of hosts, each with its port, stays in the query.
    if (settings.contains("host") && settings["host"].find('%') == std::string::npos) {
      text += take("host", "");
      text += take("port", ":");
    }
    text += take("dbname", "/");
    for (char separator = '?'; const auto& [name, value] : settings)
      text += fmt::format("{}{}={}", std::exchange(separator, '&'), name, value);
    return text;
  }
};

}  // namespace
}  // namespace tael

TAEL_EXPORT_MODULE(tael::Postgres, tael::Libpq)
