#include <csignal>
#include <cstdio>

#include "base/error.h"
#include "cli/commands.h"
#include "cli/table_flags.h"
#include "json/writer.h"
#include "loader/loader.h"
#include "loadgen/requests.h"
#include "loadgen/search.h"
#include "loadgen/trial.h"

namespace tael::cli {
namespace {

using loadgen::Outcome;

constexpr int kOpenLoopConnections = 512;
constexpr int kClosedLoopConnections = 32;
constexpr double kFirstRateSearched = 1000;

constexpr std::pair<const char*, double> kQuantiles[] = {
    {"p50", 0.5}, {"p90", 0.9}, {"p99", 0.99}, {"p999", 0.999}, {"max", 1}};

double milliseconds(Duration duration) { return 1e3 * to_seconds(duration); }

std::string as_text(const Outcome& outcome) {
  std::string text = fmt::format("{} of {} answered, {:.1f} a second", outcome.latencies.count(),
                                 outcome.requests, outcome.answered_each_second());
  for (const auto& [name, share] : kQuantiles) {
    if (outcome.latencies.count() > 0)
      text += fmt::format(", {} {:.3f} ms", name, milliseconds(outcome.latencies.quantile(share)));
  }
  for (const auto& [reason, count] : outcome.failures)
    text += fmt::format("\n  {} failed: {}", count, reason);
  return text;
}

std::string as_json(const Outcome& outcome, double rate) {
  std::string text;
  JsonWriter json(text);
  const auto add_figure = [&](const std::string& name, bool is_known, double figure) {
    if (is_known && std::isfinite(figure))
      json.member(name, figure);
    else
      json.key(name).raw("null");
  };
  json.begin_object();
  add_figure("rate", rate > 0, rate);
  json.member("requests", outcome.requests).member("answered", outcome.latencies.count());
  json.member("in_time", outcome.within_goal).key("failures").begin_object();
  for (const auto& [reason, count] : outcome.failures) json.member(reason, count);
  json.end_object().member("seconds", to_seconds(outcome.elapsed));
  add_figure("answered_per_second", true, outcome.answered_each_second());
  const bool has_latencies = outcome.latencies.count() > 0;
  add_figure("mean_ms", has_latencies, milliseconds(outcome.latencies.mean()));
  for (const auto& [name, share] : kQuantiles)
    add_figure(fmt::format("{}_ms", name), has_latencies,
               milliseconds(outcome.latencies.quantile(share)));
  json.end_object();
  return text;
}

class LoadCommand : public Command {
 public:
  Options options() override {
    return Options{
               {"URL", &url_, "", "Such as http://localhost:8000/v2/models/credit/infer", true},
               {"--data", &table_.path, "FILE",
                "Send the rows of this table, as 'tael score' reads it"},
               {"--requests", &recorded_, "FILE", "Send the JSON bodies in this file, one a line"},
               {.names = "--rate",
                .target = &load_.rate,
                .value = "N",
                .help =
                    "Requests a second (default: each connection sends as fast as it is answered)",
                .least = 0.001,
                .most = 1e7},
               {.names = "--burst",
                .target = &load_.burst,
                .value = "N",
                .help = "Send N at once, at the same mean rate",
                .least = 1},
               {"--poisson", &load_.poisson, "", "Leave random gaps, as independent callers do"},
               {.names = "--seconds",
                .target = &seconds_,
                .value = "S",
                .help = "For how long, at each rate (default 10)",
                .least = 0.001,
                .most = 1e6},
               {.names = "--p99-ms",
                .target = &p99_,
                .value = "MS",
                .help = "Find the highest rate at which 99% are answered within this",
                .least = 0.001},
               {.names = "--deadline-ms",
                .target = &deadline_,
                .value = "MS",
                .help = "Give each request this deadline, and count those answered in time",
                .least = 0.001},
               {.names = "--connections",
                .target = &connections_,
                .value = "N",
                .help = "The most at once (default 512, or 32 with no rate)",
                .least = 1,
                .most = 60000},
               {.names = "--timeout-secs",
                .target = &timeout_,
                .value = "S",
                .help = "Give a request up after this (default 10)",
                .least = 0.001},
               {"-H,--header", &headers_, "'NAME: VALUE'", "Add a header; may be repeated"},
               {"--tls-ca", &tls_.authority, "FILE",
                "Trust this authority, in place of the system's"},
               {"--tls-cert", &tls_.certificate, "FILE", "A certificate for mutual TLS"},
               {"--tls-key", &tls_.key, "FILE", "Its private key"},
               {"--json", &json_, "", "Print the result as JSON"},
           } +
           table_options();
  }

  std::string notes() const override {
    return "With neither --data nor --requests, it sends GET. Latency counts from when a request "
           "was\n"
           "due, not from when it could be sent. It exits with 3 if a request failed.\n\nExample:\n"
           "  tael load localhost:8000/v2/models/credit/infer --data applicants.csv \\\n"
           "    --model credit.json --p99-ms 2";
  }

  Exit run() override {
    std::signal(SIGPIPE, SIG_IGN);
    const bool open_loop = load_.rate > 0 || p99_.has_value();
    if (!open_loop && (load_.burst > 1 || load_.poisson))
      fail(ErrorCode::InvalidArgument, "--burst and --poisson need --rate or --p99-ms");
    load_.length = from_seconds(seconds_);
    load_.connections =
        connections_.value_or(open_loop ? kOpenLoopConnections : kClosedLoopConnections);
    if (p99_ || deadline_) load_.goal = from_seconds((p99_ ? *p99_ : *deadline_) / 1e3);

    const loadgen::Target target = make_target();
    const loadgen::Requests requests = make_requests(target);
    try_first(target, requests.front());
    if (p99_) return search(target, requests);
    const Outcome outcome = loadgen::run_trial(target, requests, load_);
    fmt::print("{}\n", json_ ? as_json(outcome, load_.rate) : as_text(outcome));
    if (deadline_ && !json_) fmt::print("{} answered in time\n", outcome.within_goal);
    return outcome.failures.empty() ? Exit::Success : Exit::CheckFailed;
  }

 private:
  Options table_options() {
    Options options{
        {"--model", &model_, "FILE",
         "The served model's file, to match columns by name and read categories"},
        {"--id", &id_, "COL", "A column to leave out"},
        {"--label", &label_, "COL", "Another"},
        {.names = "--batch-size",
         .target = &table_.rows_each,
         .value = "N",
         .help = "Rows in each request (default 1)",
         .least = 1,
         .most = 1e6},
        {"--binary", &table_.binary, "", "Send binary tensors, as Triton's clients do"}};
    for (Option& option : options) option.group = "Reading --data";
    return options + table_flags_.options("Reading --data");
  }

  loadgen::Target make_target() const {
    loadgen::Target target{net::Url::parse_http(url_), std::nullopt, headers_,
                           from_seconds(timeout_)};
    if (target.url.is_https()) target.tls = net::TlsContext::for_client(tls_);
    for (const std::string& header : headers_) {
      if (header.find(':') == header.npos || header.find_first_of("\r\n") != header.npos)
        fail(ErrorCode::InvalidArgument, "--header takes one line like 'Tael-Tenant: checkout'");
    }
    if (deadline_) target.headers.push_back(fmt::format("Tael-Deadline-Ms: {}", *deadline_));
    return target;
  }

  loadgen::Requests make_requests(const loadgen::Target& target) {
    if (!recorded_.empty() && !table_.path.empty())
      fail(ErrorCode::InvalidArgument, "give --data or --requests, not both");
    if (!recorded_.empty()) return loadgen::recorded_requests(target, recorded_);
    if (table_.path.empty()) return {net::format_request("GET", target.url, target.headers, "")};
    table_.options = table_flags_.resolve(id_, label_);
    if (!model_.empty()) table_.model = load_graph(model_);
    return loadgen::table_requests(target, table_);
  }

  // A mistake is worth one request and the server's own words, not a run of failures.
  static void try_first(const loadgen::Target& target, const std::string& request) {
    const net::HttpMessage reply = target.fetch(request);
    if (reply.status == 200 || reply.status == 429 || reply.status == 503) return;
    fail(ErrorCode::InvalidArgument, "the server answered the first request with {}: {:.500}{}",
         reply.status, reply.body, reply.status == 405 ? ". Give --data or --requests" : "");
  }

  Exit search(const loadgen::Target& target, const loadgen::Requests& requests) {
    Outcome best;
    const double first = load_.rate > 0 ? load_.rate : kFirstRateSearched;
    const double rate = loadgen::find_highest_rate(first, [&](double tried) {
      load_.rate = tried;
      const Outcome outcome = loadgen::run_trial(target, requests, load_);
      const bool holds = outcome.within_goal >= 0.99 * outcome.requests;
      fmt::print(stderr, "{:.1f} a second {}: {}\n", tried, holds ? "holds" : "misses",
                 as_text(outcome));
      if (holds) best = outcome;
      return holds;
    });
    if (rate == 0) {
      fmt::print(stderr, "tael: not even one request a second holds a p99 of {} ms\n", *p99_);
      return Exit::CheckFailed;
    }
    if (json_)
      fmt::print("{}\n", as_json(best, rate));
    else
      fmt::print("{:.1f} requests a second hold a p99 of {} ms\n{}\n", rate, *p99_, as_text(best));
    return Exit::Success;
  }

  std::string url_;
  std::string recorded_;
  loadgen::TableSource table_;
  TableFlags table_flags_;
  std::string model_;
  std::string id_;
  std::string label_;
  loadgen::Load load_;
  double seconds_ = 10;
  double timeout_ = 10;
  std::optional<double> p99_;
  std::optional<double> deadline_;
  std::optional<int64_t> connections_;
  std::vector<std::string> headers_;
  net::TlsFiles tls_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_load_command() { return std::make_unique<LoadCommand>(); }

}  // namespace tael::cli
