#include "modules/postgres/query_source.h"

#include <algorithm>
#include <deque>
#include <list>
#include <mutex>
#include <thread>
#include <utility>

#include <libpq-fe.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "base/strings.h"
#include "json/writer.h"
#include "net/descriptor.h"

namespace tael {
namespace {

using Kind = SourceResponse::Kind;

struct Query {
  SourceRequest request;
  SourceClient::Responded responded;
  TimePoint deadline;
  bool may_retry = true;
};

SourceResponse failure(std::string_view message) {
  return {Kind::Failed, std::string(trim(message.substr(0, message.find('\n'))))};
}

// The message of an error that the data caused may quote it, so only its code is given.
SourceResponse response_to_error(const PGresult* result) {
  const char* state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
  const std::string_view code = state != nullptr ? state : "";
  if (code.starts_with("21") || code.starts_with("22") || code.starts_with("P0"))
    return {Kind::Unusable, fmt::format("it refused the values, with the SQLSTATE {}", code)};
  return failure(PQresultErrorMessage(result));
}

SourceResponse response_to_row(const PGresult* row) {
  constexpr Oid kBoolean = 16;
  constexpr Oid kPaddedText = 1042;  // char(n), whose trailing spaces SQL takes for nothing.
  SourceResponse response{Kind::Found};
  JsonWriter json(response.text);
  json.begin_object();
  for (int column = 0; column < PQnfields(row); ++column) {
    const std::string_view text = PQgetvalue(row, 0, column);
    json.key(PQfname(row, column));
    if (PQgetisnull(row, 0, column) == 1)
      json.raw("null");
    else if (PQftype(row, column) == kBoolean)
      json.value(text == "t");
    else if (PQftype(row, column) == kPaddedText)
      json.value(text.substr(0, text.find_last_not_of(' ') + 1));
    else
      json.value(text);
  }
  json.end_object();
  if (response.text.size() <= SourceResponse::kLargest) return response;
  return {Kind::Unusable, "the row is larger than " + format_bytes(SourceResponse::kLargest)};
}

// One connection, which runs one query at a time and never blocks but to resolve a name.
class QueryConnection {
 public:
  explicit QueryConnection(const SourceSettings& settings) {
    // With no password libpq would send the environment's, which is for the log's database.
    const char* password = settings.password.empty() ? "none" : settings.password.c_str();
    // A firewall forgets an idle connection without a word, and a query would wait on it in vain.
    const char* names[] = {"application_name", "keepalives_idle", "dbname",
                           "client_encoding",  "password",        nullptr};
    const char* values[] = {"tael", "60", settings.url.c_str(), "UTF8", password, nullptr};
    handle_.reset(PQconnectStartParams(names, values, 1));
    PQsetNoticeProcessor(handle_.get(), [](void*, const char*) {}, nullptr);
  }

  std::optional<Query> query;

  pollfd awaited() const { return {PQsocket(handle_.get()), events_}; }
  bool is_broken() const { return is_broken_ || PQstatus(handle_.get()) == CONNECTION_BAD; }
  // A server that was restarted closes connections that the pool still holds.
  bool was_stale() const { return is_reused_ && PQstatus(handle_.get()) == CONNECTION_BAD; }

  // Does what can be done now, and gives the query's response once it is whole.
  std::optional<SourceResponse> advance() {
    PGconn* connection = handle_.get();
    if (!is_connected_) {
      const PostgresPollingStatusType status = PQconnectPoll(connection);
      events_ = status == PGRES_POLLING_WRITING ? POLLOUT : POLLIN;
      if (status == PGRES_POLLING_FAILED) return give_up();
      if (status != PGRES_POLLING_OK) return std::nullopt;
      is_connected_ = true;
      if (PQsetnonblocking(connection, 1) != 0 || PQenterPipelineMode(connection) != 1)
        return give_up();
    }
    if (query && !std::exchange(is_sent_, true) && !send()) return give_up();
    const int unsent = PQconsumeInput(connection) == 1 ? PQflush(connection) : -1;
    if (unsent < 0) return give_up();
    events_ = unsent > 0 ? POLLIN | POLLOUT : POLLIN;
    return query ? read_results() : std::nullopt;
  }

 private:
  SourceResponse give_up() {
    is_broken_ = true;
    return failure(PQerrorMessage(handle_.get()));
  }

  // The two statements are one transaction and one round trip. The settings end with it, so they
  // suit a pooler too.
  bool send() {
    constexpr const char* kSettings =
        "SELECT set_config('transaction_read_only', 'on', true), set_config('DateStyle', 'ISO', "
        "true), set_config('TimeZone', 'UTC', true), set_config('statement_timeout', $1, true)";
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(query->deadline - Clock::now());
    const std::string timeout = std::to_string(std::max<int64_t>(left.count(), 1));
    const auto send_one = [&](const char* statement, const std::vector<const char*>& values) {
      return PQsendQueryParams(handle_.get(), statement, static_cast<int>(values.size()), nullptr,
                               values.data(), nullptr, nullptr, 0) == 1;
    };
    std::vector<const char*> values;
    for (const std::string& argument : query->request.arguments) values.push_back(argument.c_str());
    response_ = {Kind::Absent};
    statement_ = 0;
    return send_one(kSettings, {timeout.c_str()}) &&
           send_one(query->request.text.c_str(), values) && PQpipelineSync(handle_.get()) == 1;
  }

  std::optional<SourceResponse> read_results() {
    while (PQisBusy(handle_.get()) == 0) {
      const std::unique_ptr<PGresult, decltype(&PQclear)> result(PQgetResult(handle_.get()),
                                                                 PQclear);
      if (PQstatus(handle_.get()) == CONNECTION_BAD) return give_up();
      if (result == nullptr) {
        // Row by row, so that a query which matches a whole table does not fill the memory.
        if (++statement_ == 1) PQsetSingleRowMode(handle_.get());
        continue;
      }
      switch (PQresultStatus(result.get())) {
        case PGRES_FATAL_ERROR: response_ = response_to_error(result.get()); break;
        case PGRES_SINGLE_TUPLE:
          response_ = response_.kind == Kind::Absent
                          ? response_to_row(result.get())
                          : SourceResponse{Kind::Unusable, "the query gave more than one row"};
          break;
        case PGRES_PIPELINE_SYNC:
          is_sent_ = false;
          is_reused_ = true;
          return std::move(response_);
        default: break;
      }
    }
    return std::nullopt;
  }

  std::unique_ptr<PGconn, decltype(&PQfinish)> handle_{nullptr, PQfinish};
  short events_ = POLLOUT;
  bool is_connected_ = false;
  bool is_broken_ = false;
  bool is_reused_ = false;
  bool is_sent_ = false;
  int statement_ = 0;  // Of the two that were sent: the one whose results are being read.
  SourceResponse response_;
};

class QuerySource final : public SourceClient {
 public:
  explicit QuerySource(SourceSettings settings)
      : settings_(std::move(settings)), thread_([this](const std::stop_token& stop) {
          while (!stop.stop_requested()) {
            start_queries();
            serve_connections();
          }
        }) {}

  ~QuerySource() override {
    thread_.request_stop();
    ring();
  }

  void call(SourceRequest request, Responded responded) override {
    const std::lock_guard lock(mutex_);
    arrived_.push_back(
        {std::move(request), std::move(responded), Clock::now() + settings_.timeout});
    ring();
  }

 private:
  void ring() const { eventfd_write(bell_.number(), 1); }

  void start_queries() {
    std::unique_lock lock(mutex_);
    std::ranges::move(std::exchange(arrived_, {}), std::back_inserter(waiting_));
    lock.unlock();
    while (!waiting_.empty()) {
      auto free = std::ranges::find_if(connections_, [](const auto& each) { return !each.query; });
      const bool is_late = waiting_.front().deadline <= Clock::now();
      if (!is_late && free == connections_.end() && connections_.size() >= settings_.connections)
        return;
      Query query = std::move(waiting_.front());
      waiting_.pop_front();
      if (is_late) {
        query.responded(failure("no connection was free in time"));
        continue;
      }
      const bool is_new = free == connections_.end();
      if (is_new) free = connections_.emplace(free, settings_);
      free->query = std::move(query);
      if ((!is_new || free->is_broken()) && !advance(*free)) connections_.erase(free);
    }
  }

  // False if the connection is of no more use.
  bool advance(QueryConnection& connection) {
    std::optional<SourceResponse> response = connection.advance();
    if (response && connection.query) {
      Query query = *std::exchange(connection.query, std::nullopt);
      if (connection.was_stale() && std::exchange(query.may_retry, false))
        waiting_.push_front(std::move(query));
      else
        query.responded(*std::move(response));
    }
    return !connection.is_broken();
  }

  void serve_connections() {
    std::vector<pollfd> awaited{{bell_.number(), POLLIN}};
    TimePoint next = Clock::now() + std::chrono::minutes(1);
    if (!waiting_.empty()) next = waiting_.front().deadline;
    for (const QueryConnection& connection : connections_) {
      awaited.push_back(connection.awaited());
      if (connection.query) next = std::min(next, connection.query->deadline);
    }
    const auto wait = std::chrono::ceil<std::chrono::milliseconds>(next - Clock::now());
    poll(awaited.data(), awaited.size(), static_cast<int>(std::max<int64_t>(wait.count(), 0)));
    eventfd_t rings = 0;
    eventfd_read(bell_.number(), &rings);

    size_t place = 0;
    connections_.remove_if([&](QueryConnection& connection) {
      if (awaited[++place].revents != 0 && !advance(connection)) return true;
      if (!connection.query || connection.query->deadline > Clock::now()) return false;
      connection.query->responded(failure("it did not answer in time"));
      return true;
    });
  }

  const SourceSettings settings_;
  const net::Descriptor bell_{eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)};
  std::deque<Query> waiting_;
  std::list<QueryConnection> connections_;
  std::mutex mutex_;
  std::vector<Query> arrived_;
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<SourceClient> open_query_source(const SourceSettings& settings) {
  return std::make_unique<QuerySource>(settings);
}

}  // namespace tael
