#include <cstdio>

#include "cli/commands.h"
#include "cli/model_options.h"
#include "cli/model_report.h"
#include "jobs/sample_rows.h"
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
    ModelReport report{.path = model_.path, .graph = load_graph(model_.path, model_.import)};
    const std::shared_ptr<const Engine> engine = model_.compile(report.graph);
    report.device = engine->device_description();
    report.batches_rows = engine->batches_rows();
    report.steps = engine->program().steps();
    report.symbols = sample_symbols(engine->graph(), batch_, length_);
    report.memory =
        at_place(model_.path, [&] { return engine->program().memory_use(report.symbols); });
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
