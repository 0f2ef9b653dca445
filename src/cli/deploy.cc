#include "jobs/deploy.h"

#include <cstdlib>

#include "base/error.h"
#include "cli/commands.h"
#include "cli/state_flags.h"

namespace tael::cli {
namespace {

class DeployCommand : public Command {
 public:
  Options options() override {
    return {
        {"FOLDER", &job_.folder, "", "A decision folder", true},
        {"--to", &job_.url, "URL", "The server, or any replica of a fleet", true},
        {.names = "--as",
         .target = &role_,
         .value = "ROLE",
         .help = "live (the default), canary or shadow",
         .choices = {"live", "canary", "shadow"}},
        {.names = "--share",
         .target = &job_.share,
         .value = "X",
         .help = "The share of the customers that a canary answers, such as 0.05",
         .least = 0,
         .most = 1},
        {"--name", &job_.name, "NAME", "The decision's name, if the folder gives another"},
        {"--new", &job_.is_new, "", "The server has no such decision yet"},
        {"--tls-ca", &job_.tls.authority, "FILE", "Trust this authority, in place of the system's"},
        {"--tls-cert", &job_.tls.certificate, "FILE", "A certificate for mutual TLS"},
        {"--tls-key", &job_.tls.key, "FILE", "Its private key"}};
  }

  std::string notes() const override {
    return "An API key with the right 'admin' goes in the variable TAEL_API_KEY.\n\nExample:\n"
           "  tael deploy credit-v2 --to localhost:8000 --as canary --share 0.05";
  }

  Exit run() override {
    job_.role = decision::parse_role(role_);
    if ((job_.role == decision::Role::Canary) != (job_.share > 0))
      fail(ErrorCode::InvalidArgument, "--as canary and --share go together");
    if (const char* key = std::getenv("TAEL_API_KEY")) job_.key = key;
    const jobs::Deployed deployed = jobs::deploy(job_);
    const std::string share = job_.share > 0 ? fmt::format(R"(, "share": {})", job_.share) : "";
    if (deployed.awaits_approval) {
      print_text(
          fmt::format("The version {1} of '{0}' waits for a second key, which should post\n"
                      R"(  {{"version": "{1}", "as": "{2}"{3}}})"
                      "\nto /v1/decisions/{0}/approve\n",
                      deployed.name, deployed.version, role_, share));
    } else {
      print_text(fmt::format(
          "The version {} of '{}' is {}.\n", deployed.version, deployed.name,
          role_ == "live" ? "live"
          : role_ == "shadow"
              ? "a shadow"
              : fmt::format("the canary, for {:g}% of the customers", 100 * job_.share)));
    }
    return Exit::Success;
  }

 private:
  jobs::DeployJob job_;
  std::string role_ = "live";
};

}  // namespace

std::unique_ptr<Command> make_deploy_command() { return std::make_unique<DeployCommand>(); }

}  // namespace tael::cli
