#include "cli/build_flags.h"
#include "cli/commands.h"

namespace tael::cli {
namespace {

class PruneCommand : public Command {
 public:
  Options options() override {
    const auto share = [](const char* name, double& target, std::string_view of) {
      return Option{
          .names = name,
          .target = &target,
          .value = "SHARE",
          .help = fmt::format("The share of each layer's {} to remove (default {})", of, target),
          .least = 0,
          .most = 0.99};
    };
    return flags_.options({{"MODEL", &model_, "", "A model file", true},
                           {"-o,--output", &output_, "FILE.tael", "The engine file to write", true},
                           share("--heads", shares_.heads, "attention heads"),
                           share("--channels", shares_.channels, "hidden channels")});
  }

  std::string notes() const override {
    return "Example:\n  tael prune model.onnx -o small.tael --data rows.csv --precision int8 "
           "--max-shift 0.05";
  }

  Exit run() override { return flags_.build(model_, output_, shares_); }

 private:
  std::string model_;
  std::string output_;
  compress::PruningShares shares_;
  BuildFlags flags_;
};

}  // namespace

std::unique_ptr<Command> make_prune_command() { return std::make_unique<PruneCommand>(); }

}  // namespace tael::cli
