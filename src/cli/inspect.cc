#include "jobs/models/inspect.h"

#include <cstdio>

#include "cli/commands.h"
#include "cli/model_options.h"
#include "loader/loader.h"

namespace tael::cli {
namespace {

class InspectCommand : public Command {
 public:
  Options options() override {
    return model_.options() +
           Options{
               {.names = "--batch",
                .target = &batch_,
                .value = "N",
                .help = "The rows of the call that memory is shown for (default 1)",
                .least = 1,
                .most = 1 << 24},
               {.names = "--length",
                .target = &length_,
                .value = "N",
                .help = "The extent of each of its other variable axes (default 64)",
                .least = 1,
                .most = 1 << 20},
               {"--json", &json_, "", "Print one JSON object"},
           };
  }

  std::string notes() const override { return "Example:\n  tael inspect model.onnx --device cuda"; }

  Exit run() override {
    const ModelReport report = inspect_model(load_graph(model_.path, model_.import), model_.path,
                                             *model_.backend(), batch_, length_);
    fmt::print("{}", json_ ? report_as_json(report) : report_as_text(report));
    return Exit::Success;
  }

 private:
  ModelOptions model_;
  int64_t batch_ = 1;
  int64_t length_ = 64;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_inspect_command() { return std::make_unique<InspectCommand>(); }

}  // namespace tael::cli
