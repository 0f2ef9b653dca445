#include "api/backends.h"
#include "cli/commands.h"
#include "cli/gpu_flags.h"
#include "cli/serve_options.h"

namespace tael::cli {
namespace {

class ServeCommand : public Command {
 public:
  Options options() override { return options_.options() + gpu_.options(); }

  std::string notes() const override {
    return "Triton's own flags are taken too: see "
           "docs/guides/migrating-from-triton.md.\n\nExample:\n"
           "  tael serve credit.json\n"
           "  curl localhost:8000/v2/models/credit/infer -d '{\"rows\": [{\"age\": 41, ...}]}'";
  }

  Exit run() override {
    server::serve(options_.settle(), [gpu = gpu_.settle()](const Device& device) {
      return make_backend(device, gpu);
    });
    return Exit::Success;
  }

 private:
  ServeOptions options_;
  GpuFlags gpu_;
};

}  // namespace

std::unique_ptr<Command> make_serve_command() { return std::make_unique<ServeCommand>(); }

}  // namespace tael::cli
