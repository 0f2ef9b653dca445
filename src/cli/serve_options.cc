#include "cli/serve_options.h"

#include <algorithm>
#include <array>

#include <unistd.h>

#include "base/error.h"
#include "base/thread_pool.h"
#include "cli/model_options.h"
#include "service/decision_service.h"
#include "telemetry/log.h"

namespace tael::cli {
namespace {

using serving::ControlMode;

constexpr int kMostNetworkThreads = 16;

// Triton's tuning flags. Those that restrict access are not here, so that they are refused.
constexpr const char* kIgnoredFlags[] = {"--allow-cpu-metrics",
                                         "--allow-gpu-metrics",
                                         "--allow-sagemaker",
                                         "--allow-vertex-ai",
                                         "--backend-config",
                                         "--backend-directory",
                                         "--buffer-manager-thread-count",
                                         "--cache-config",
                                         "--cache-directory",
                                         "--cuda-memory-pool-byte-size",
                                         "--cuda-virtual-address-size",
                                         "--enable-peer-access",
                                         "--grpc-header-forward-pattern",
                                         "--grpc-http2-max-ping-strikes",
                                         "--grpc-http2-max-pings-without-data",
                                         "--grpc-http2-min-recv-ping-interval-without-data",
                                         "--grpc-infer-allocation-pool-size",
                                         "--grpc-infer-response-compression-level",
                                         "--grpc-infer-thread-count",
                                         "--grpc-keepalive-permit-without-calls",
                                         "--grpc-keepalive-time",
                                         "--grpc-keepalive-timeout",
                                         "--grpc-max-connection-age",
                                         "--grpc-max-connection-age-grace",
                                         "--grpc-max-response-pool-size",
                                         "--host-policy",
                                         "--http-header-forward-pattern",
                                         "--id",
                                         "--log-error",
                                         "--log-file",
                                         "--log-info",
                                         "--log-warning",
                                         "--metrics-config",
                                         "--metrics-interval-ms",
                                         "--min-supported-compute-capability",
                                         "--model-load-gpu-limit",
                                         "--model-load-retry-count",
                                         "--model-load-thread-count",
                                         "--pinned-memory-pool-byte-size",
                                         "--rate-limit",
                                         "--rate-limit-resource",
                                         "--repoagent-directory",
                                         "--response-cache-byte-size",
                                         "--reuse-grpc-port",
                                         "--reuse-http-port",
                                         "--trace-count",
                                         "--trace-file",
                                         "--trace-level",
                                         "--trace-log-frequency"};

Options grouped(const std::string& group, Options options) {
  for (Option& option : options) option.group = group;
  return options;
}

Option bounded(Option option, double least, double most) {
  option.least = least;
  option.most = most;
  return option;
}

Option one_of(Option option, std::vector<std::string> choices) {
  option.choices = std::move(choices);
  return option;
}

int64_t size_of(const char* flag, const std::optional<std::string>& text, int64_t otherwise) {
  return text ? at_place(flag, [&] { return serving::parse_byte_count(*text); }) : otherwise;
}

void require(bool holds, std::string_view message) {
  if (!holds) fail(ErrorCode::InvalidArgument, "{}", message);
}

}  // namespace

bool ServeOptions::Switch::is_on() const {
  return text == "true" || text == "True" || text == "1" || text == "on";
}

Option ServeOptions::switch_option(std::string name, Switch& target, std::string help) {
  return one_of({std::move(name), &target.text, "true|false", std::move(help)},
                {"true", "false", "True", "False", "1", "0", "on", "off"});
}

Options ServeOptions::model_options() {
  return {
      {"PATH", &paths_, "",
       "A model file, a Triton model repository, a decision folder, or a folder of these"},
      {"--model-repository,--model-store", &repositories_, "PATH", "The same as PATH"},
      {"--device", &device_, "DEVICE",
       "cpu, cuda, cuda:N or auto (default: what instance_group asks for, or else the CPU)"},
      bounded({"--threads", &threads_, "N", "CPU threads for each model (default: one a core)"}, 1,
              1024),
      one_of({"--model-control-mode", &control_mode_, "MODE",
              "none loads all at the start (the default), explicit loads on request, and poll "
              "follows the files"},
             {"none", "explicit", "poll"}),
      {"--load-model", &startup_models_, "NAME",
       "In explicit mode, load this at the start; * is all"},
      bounded(
          {"--repository-poll-secs", &poll_seconds_, "S", "In poll mode, how often (default 15)"},
          0.01, 1e6),
      {"--model-config-name", &build_.config_name, "NAME",
       "Prefer configs/NAME.pbtxt to config.pbtxt"},
      {"--disable-auto-complete-config", &no_auto_complete_, "",
       "Demand that each config.pbtxt lists its inputs and outputs"},
      {"--model-memory-limit", &memory_limit_, "SIZE", "The most memory for a model, such as 2GiB"},
      {"--map-models", &map_models_, "",
       "Share engines' tables with other processes. Such files must never be rewritten in place"},
      bounded({"--max-queue-size", &build_.max_queued, "N",
               "The most requests that wait, for each model and tenant (default 4096)"},
              1, 1e9),
      switch_option("--exit-on-error", exit_on_error_,
                    "Whether to exit if a model fails to load at the start (default true)"),
      switch_option("--strict-readiness", strict_readiness_,
                    "Whether a model that failed to load makes the server unready (default true)"),
  };
}

Options ServeOptions::decision_options() {
  return stores_.options("Where decisions are recorded (default: tael-state)") +
         Options{
             {"--retention", &retention_, "TIME",
              "Remove records that are older, such as 2555d (default: never)"},
             {"--ship-to", &decisions_.sinks, "TARGET",
              "Copy the log to postgresql://HOST/DATABASE, kafka:TOPIC or parquet:FOLDER; may be "
              "repeated"},
             {"--shadow", &decisions_.shadows, "FOLDER",
              "Run this version too, and only record what it says"},
             {"--canary", &decisions_.canary, "FOLDER",
              "Let this version answer a share of the customers"},
             bounded({"--canary-share", &decisions_.canary_share, "X", "That share, such as 0.05"},
                     0, 1),
             bounded({"--max-decision-batch", &decisions_.max_batch, "N",
                      "The most decisions that share a run of a large model (default 256)"},
                     1, 256),
         };
}

Options ServeOptions::network_options() {
  return {
      {"--host", &host_, "ADDRESS", "Where to listen (default 127.0.0.1; 0.0.0.0 is everywhere)"},
      bounded({"--http-port", &http_.number, "N", "Default 8000; 0 takes a free port"}, 0, 65535),
      bounded({"--grpc-port", &grpc_.number, "N", "Default 8001"}, 0, 65535),
      bounded({"--metrics-port", &metrics_.number, "N", "Default 8002"}, 0, 65535),
      bounded({"--agent-port", &agent_port_, "N", "Report load there, for HAProxy's agent check"},
              0, 65535),
      {"--http-address", &http_.host, "ADDRESS", "In place of --host, for HTTP"},
      {"--grpc-address", &grpc_.host, "ADDRESS", "In place of --host, for gRPC"},
      {"--metrics-address", &metrics_.host, "ADDRESS", "In place of --host, for metrics"},
      switch_option("--allow-http", http_.allowed, "Default true"),
      switch_option("--allow-grpc", grpc_.allowed, "Default true"),
      switch_option("--allow-metrics", metrics_.allowed, "Default true"),
      bounded({"--http-thread-count", &network_threads_, "N",
               "Threads for the connections of all ports (default: as --threads, up to 16)"},
              1, 1024),
      bounded({"--exit-timeout-secs", &drain_seconds_, "S",
               "How long SIGTERM waits for requests to finish (default 30)"},
              0, 1e6),
  };
}

Options ServeOptions::security_options() {
  return {
      {"--tenants", &tenants_file_, "FILE", "Tenants, their tiers, quotas and API keys, in YAML"},
      {"--allow-host", &allowed_hosts_, "NAME",
       "Without keys, answer to this name too over loopback, as behind a proxy; * is any"},
      {"--allow-origin", &allowed_origins_, "URL",
       "Let the web pages of this site call the server"},
      {"--tls-cert", &tls_.certificate, "FILE",
       "Serve TLS on every port with this certificate chain"},
      {"--tls-key", &tls_.key, "FILE", "Its private key"},
      {"--tls-client-ca", &tls_.authority, "FILE",
       "Take only clients whose certificate this signed"},
      {"--http-max-input-size", &http_body_, "SIZE",
       "The largest body, inflated too (default 64MiB)"},
      {"--grpc-max-input-size", &grpc_message_, "SIZE", "The largest message (default 512MiB)"},
      {"--max-tensor-size", &tensor_bytes_, "SIZE", "The most input in a request (default 512MiB)"},
      bounded({"--max-connections", &connections_, "N", "Over all ports (default 10000)"}, 1, 1e9),
      bounded({"--receive-timeout-secs", &receive_seconds_, "S",
               "How long a request may take to arrive (default 30)"},
              0.01, 1e6),
      bounded({"--idle-timeout-secs", &idle_seconds_, "S",
               "How long a connection may go without a request (default 3600)"},
              0.01, 1e6),
  };
}

Options ServeOptions::monitoring_options() {
  return {
      one_of({"--log-format", &log_format_, "FORMAT", "text (the default) or json"},
             {"text", "json", "default", "ISO8601"}),
      one_of({"--log-level", &log_level_, "LEVEL",
              "debug, which adds a line for each request, info (the default), warning or error"},
             {"debug", "info", "warning", "error"}),
      {"--otlp-url", &tracing_.url, "URL", "Send spans to this OTLP/HTTP collector"},
      bounded({"--trace-rate", &tracing_.rate, "N",
               "Trace one in N of the requests with no traceparent (default 1000; 0 is none)"},
              0, 1e18),
  };
}

// Triton's spellings of what the flags above do, and its flags that do nothing here.
Options ServeOptions::triton_options() {
  Options options{
      switch_option("--strict-model-config", strict_config_, ""),
      switch_option("--grpc-use-ssl", grpc_uses_tls_, ""),
      switch_option("--grpc-use-ssl-mutual", grpc_uses_mutual_tls_, ""),
      switch_option("--model-namespacing", namespacing_, ""),
      {"--grpc-server-cert", &grpc_tls_.certificate},
      {"--grpc-server-key", &grpc_tls_.key},
      {"--grpc-root-cert", &grpc_tls_.authority},
      {"--log-verbose", &verbosity_},
      {"--trace-config", &trace_settings_},
  };
  ignored_.resize(std::size(kIgnoredFlags));
  for (size_t i = 0; i < ignored_.size(); ++i) options.push_back({kIgnoredFlags[i], &ignored_[i]});
  return options;
}

Options ServeOptions::options() {
  return model_options() + import_options(build_.import) +
         grouped("Decisions", decision_options()) +
         grouped("Kafka", kafka_.connection_options() + kafka_.topic_options()) +
         grouped("Network", network_options()) +
         grouped("Tenants, security and limits", security_options()) +
         grouped("Monitoring", monitoring_options()) + grouped("", triton_options());
}

void ServeOptions::configure_log() const {
  LogLevel level = log_level_ == "warning" ? LogLevel::Warning : LogLevel::Info;
  if (log_level_ == "error") level = LogLevel::Error;
  if (log_level_ == "debug" || verbosity_ > 0) level = LogLevel::Debug;
  tael::configure_log(log_format_ == "json" ? LogFormat::Json : LogFormat::Text, level);
  for (size_t i = 0; i < ignored_.size(); ++i) {
    if (!ignored_[i].empty())
      log(LogLevel::Warning, "ignoring a flag", {{"flag", kIgnoredFlags[i]}});
  }
}

serving::RepositoryOptions ServeOptions::repository() const {
  serving::RepositoryOptions options{.paths = paths_,
                                     .startup_models = startup_models_,
                                     .poll_interval = from_seconds(poll_seconds_),
                                     .exit_on_error = exit_on_error_.is_on(),
                                     .build = build_};
  options.paths.insert(options.paths.end(), repositories_.begin(), repositories_.end());
  require(!namespacing_.is_on(),
          "--model-namespacing is not supported: give each model its own name");
  if (control_mode_ == "explicit") options.mode = ControlMode::Explicit;
  if (control_mode_ == "poll") options.mode = ControlMode::Poll;
  require(startup_models_.empty() || options.mode == ControlMode::Explicit,
          "--load-model needs --model-control-mode explicit");
  if (device_) options.build.device = parse_device(*device_);
  options.build.threads = threads_ > 0 ? threads_ : available_cores();
  options.build.auto_complete = !no_auto_complete_ && !strict_config_.is_on();
  if (memory_limit_) options.build.memory_limit = size_of("--model-memory-limit", memory_limit_, 0);
  return options;
}

service::DecisionOptions ServeOptions::decisions(serving::RepositoryOptions& repository) const {
  service::DecisionOptions options = decisions_;
  options.folders = service::take_decision_folders(repository.paths);
  decision::StoreOptions stores = stores_.resolve();
  // With a state folder alone, it serves the decisions that are deployed to it.
  repository.may_be_empty =
      !options.folders.empty() || (repository.paths.empty() && !stores.state.path.empty());
  require(repository.may_be_empty || !repository.paths.empty(),
          "name a model file or a folder of models: tael serve PATH");
  require(!options.folders.empty() || (options.canary.empty() && options.shadows.empty()),
          "--shadow and --canary need a decision folder to stand beside");
  require(options.canary.empty() == (options.canary_share == 0),
          "--canary and --canary-share go together");

  if (stores.state.path.empty()) stores.state.path = "tael-state";
  if (repository.may_be_empty)
    options.stores = std::make_shared<decision::StoreOptions>(std::move(stores));
  options.kafka = kafka_.connection();
  options.kafka.warn = [](const std::string& message) {
    log(LogLevel::Warning, "kafka", {{"warning", message}});
  };
  options.intake = kafka_.topics();
  require(repository.may_be_empty || (options.sinks.empty() && !options.intake.is_used()),
          "--ship-to and Kafka's topics need a decision folder");
  options.device = repository.build.device.value_or(Device());
  options.threads = repository.build.threads;
  options.max_queued = repository.build.max_queued;
  if (repository.mode == ControlMode::Poll) options.poll_interval = repository.poll_interval;
  if (!retention_.empty()) {
    options.retention = decision::parse_duration(retention_);
    require(options.retention > 0, "--retention takes a length of time, such as 2555d");
  }
  return options;
}

server::Endpoint ServeOptions::endpoint(const Port& port, server::Endpoint usual) const {
  usual.host = port.host.empty() ? host_ : port.host;
  usual.enabled = port.allowed.is_on();
  usual.tls = tls_;
  // Whoever moves the HTTP port aside for a second server should not have to move the others too.
  usual.optional = !port.number && http_.number.has_value();
  usual.port = static_cast<int>(port.number.value_or(http_.number == 0 ? 0 : usual.port));
  return usual;
}

net::TlsFiles ServeOptions::grpc_tls() const {
  const bool mutual = grpc_uses_mutual_tls_.is_on();
  if (!mutual && !grpc_uses_tls_.is_on()) return tls_;
  require(!grpc_tls_.certificate.empty() && !grpc_tls_.key.empty(),
          "--grpc-use-ssl needs --grpc-server-cert and --grpc-server-key");
  require(!mutual || !grpc_tls_.authority.empty(), "--grpc-use-ssl-mutual needs --grpc-root-cert");
  return {grpc_tls_.certificate, grpc_tls_.key, mutual ? grpc_tls_.authority : tls_.authority};
}

TraceOptions ServeOptions::tracing() const {
  TraceOptions options = tracing_;
  for (const std::string& setting : trace_settings_) {
    const std::string value = setting.substr(setting.rfind('=') + 1);
    if (setting.starts_with("opentelemetry,url=")) {
      options.url = setting.substr(setting.find('=') + 1);
    } else if (setting.starts_with("opentelemetry,resource=service.name=")) {
      options.service_name = value;
    } else if (setting.starts_with("rate=") && net::parse_count(value)) {
      options.rate = *net::parse_count(value);
    } else if (setting != "mode=opentelemetry" && setting != "level=TIMESTAMPS") {
      log(LogLevel::Warning, "ignoring a flag", {{"flag", "--trace-config " + setting}});
    }
  }
  return options;
}

server::Sites ServeOptions::sites() const {
  std::array<char, 256> machine{};
  gethostname(machine.data(), machine.size() - 1);
  std::vector<std::string> hosts = allowed_hosts_;
  // The machine's own name often stands for a loopback address, and so may those that it listens
  // on.
  for (const std::string& own : {std::string(machine.data()), host_, http_.host, metrics_.host}) {
    if (net::Url::parse(own, "http")) hosts.push_back(own);
  }
  return {hosts, allowed_origins_};
}

server::ServerOptions ServeOptions::settle() const {
  configure_log();
  require(tls_.certificate.empty() == tls_.key.empty(), "--tls-cert and --tls-key go together");
  require(tls_.authority.empty() || !tls_.key.empty(), "--tls-client-ca needs --tls-cert");
  require(http_.allowed.is_on() || grpc_.allowed.is_on(), "neither HTTP nor gRPC is allowed");

  server::ServerOptions options;
  service::ServiceOptions& service = options.service;
  service.repository = repository();
  service.decisions = decisions(service.repository);
  if (!tenants_file_.empty()) service.access = service::read_tenants_file(tenants_file_);
  service.tracing = tracing();
  service.strict_readiness = strict_readiness_.is_on();

  options.sites = sites();
  server::Limits& limits = options.limits;
  limits.http_body = size_of("--http-max-input-size", http_body_, limits.http_body);
  limits.grpc_message = size_of("--grpc-max-input-size", grpc_message_, limits.grpc_message);
  require(limits.grpc_message <= INT32_MAX, "--grpc-max-input-size must be under 2GiB");
  service.max_tensor_bytes = size_of("--max-tensor-size", tensor_bytes_, service.max_tensor_bytes);
  limits.connections = connections_;
  limits.receive_time = from_seconds(receive_seconds_);
  limits.idle_time = from_seconds(idle_seconds_);

  options.http = endpoint(http_, options.http);
  options.grpc = endpoint(grpc_, options.grpc);
  options.grpc.tls = grpc_tls();
  options.metrics = endpoint(metrics_, options.metrics);
  if (agent_port_) options.agent = {host_, static_cast<int>(*agent_port_)};
  options.map_models = map_models_;
  options.network_threads = network_threads_ > 0
                                ? network_threads_
                                : std::min(service.repository.build.threads, kMostNetworkThreads);
  options.drain_time = from_seconds(drain_seconds_);
  return options;
}

}  // namespace tael::cli
