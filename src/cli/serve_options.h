#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/command.h"
#include "cli/kafka_flags.h"
#include "cli/state_flags.h"
#include "server/server.h"

namespace tael::cli {

// The flags of `tael serve`: its own, and those of Triton that it follows or passes over.
class ServeOptions {
 public:
  Options options();

  // Sets the log up, reads the files that the flags name, and warns of the flags that do nothing.
  server::ServerOptions settle() const;

 private:
  // A switch in Triton's style, which takes true or false.
  struct Switch {
    std::string text;
    bool is_on() const;
  };
  struct Port {
    std::optional<int64_t> number;
    std::string host;
    Switch allowed{"true"};
  };

  static Option switch_option(std::string name, Switch& target, std::string help);
  Options model_options();
  Options decision_options();
  Options network_options();
  Options security_options();
  Options monitoring_options();
  Options triton_options();

  serving::RepositoryOptions repository() const;
  // Takes the decision folders from among the repository's paths.
  service::DecisionOptions decisions(serving::RepositoryOptions& repository) const;
  server::Endpoint endpoint(const Port& port, server::Endpoint usual) const;
  net::TlsFiles grpc_tls() const;
  TraceOptions tracing() const;
  server::Sites sites() const;
  void configure_log() const;

  std::vector<std::string> paths_;
  std::vector<std::string> repositories_;
  std::optional<std::string> device_;
  int threads_ = 0;
  serving::BuildOptions build_;
  std::string control_mode_ = "none";
  std::vector<std::string> startup_models_;
  double poll_seconds_ = 15;
  std::optional<std::string> memory_limit_;
  bool no_auto_complete_ = false;
  bool map_models_ = false;
  Switch strict_config_{"false"};
  Switch namespacing_{"false"};
  Switch exit_on_error_{"true"};
  Switch strict_readiness_{"true"};

  StoreFlags stores_;
  KafkaFlags kafka_;
  service::DecisionOptions decisions_;
  std::string retention_;

  std::string host_ = "127.0.0.1";
  Port http_;
  Port grpc_;
  Port metrics_;
  std::optional<int64_t> agent_port_;
  int network_threads_ = 0;
  double drain_seconds_ = 30;

  std::string tenants_file_;
  std::vector<std::string> allowed_hosts_;
  std::vector<std::string> allowed_origins_;
  net::TlsFiles tls_;
  net::TlsFiles grpc_tls_;
  Switch grpc_uses_tls_{"false"};
  Switch grpc_uses_mutual_tls_{"false"};
  std::optional<std::string> http_body_;
  std::optional<std::string> grpc_message_;
  std::optional<std::string> tensor_bytes_;
  int64_t connections_ = server::Limits().connections;
  double receive_seconds_ = to_seconds(server::Limits().receive_time);
  double idle_seconds_ = to_seconds(server::Limits().idle_time);

  std::string log_format_ = "text";
  std::string log_level_ = "info";
  int verbosity_ = 0;
  TraceOptions tracing_;
  std::vector<std::string> trace_settings_;

  std::vector<std::vector<std::string>> ignored_;  // The values of each flag that does nothing.
};

}  // namespace tael::cli
