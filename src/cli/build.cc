#include <cstdio>

#include "api/backends.h"
#include "cli/commands.h"
#include "cli/model_options.h"
#include "cli/overwrite.h"
#include "cli/tuning_flags.h"
#include "compress/lowering.h"
#include "engine/engine_file.h"

namespace tael::cli {
namespace {

class BuildCommand : public Command {
 public:
  Options options() override {
    Options trtexec = {
        {"--onnx", &onnx_, "MODEL", "The same as MODEL"},
        {"--saveEngine", &save_engine_, "FILE", "The same as -o"},
        {"--workspace", &workspace_, "MIB", "Ignored: Tael plans the memory that a model needs"},
        {"--fp16", &fp16_, "", "The same as --precision fp16"},
        {"--bf16", &bf16_, "", "The same as --precision bf16"},
    };
    for (Option& option : trtexec) option.group = "As trtexec spells them";
    return Options{
               {"MODEL", &model_, "", "A model file"},
               {"-o,--output", &output_, "FILE.tael", "The engine file to write"},
               {.names = "--precision",
                .target = &precision_,
                .value = "NAME",
                .help = "fp32, the default, keeps the model's own precision",
                .choices = {"fp32", "fp16", "bf16", "int8", "int4", "auto"}},
           } +
           tuning_.options() + target_.settings() + trtexec +
           Options{
               {.names = "--data,--id,--label,--max-shift", .target = &calibration_, .group = ""}};
  }

  std::string notes() const override {
    return "Example:\n  tael build model.json -o model.tael\n"
           "The engine file runs on any device, and every command takes it as MODEL.";
  }

  Exit run() override {
    const std::string model = one_of(model_, onnx_, "MODEL", "--onnx");
    const std::string output = one_of(output_, save_engine_, "-o FILE.tael", "--saveEngine");
    if (fp16_) precision_ = "fp16";
    if (bf16_) precision_ = "bf16";
    if (precision_ == "auto")
      fail(ErrorCode::Unsupported, "the precision auto is not supported yet");
    if (!calibration_.empty()) {
      fail(ErrorCode::Unsupported, "--data, --id, --label and --max-shift are not supported yet");
    }
    refuse_to_overwrite(model, output);
    Graph graph = load_and_announce(model, target_.import);
    if (precision_ != "fp32") graph = lowered(std::move(graph));
    tuning_.apply(graph, *make_backend(parse_device(target_.device), target_.gpu.settle()),
                  target_.threads);
    write_engine_file(graph, output);
    fmt::print(stderr, "tael: wrote {}\n", output);
    return Exit::Success;
  }

 private:
  Graph lowered(Graph source) const {
    const compress::Precision wanted = compress::parse_precision(precision_);
    compress::Lowering lowering(std::move(source));
    compress::Plan plan = lowering.unchanged();
    for (size_t layer = 0; layer < plan.size(); ++layer) {
      if (!lowering.is_slight(layer) && lowering.obstacle(layer, wanted).empty())
        plan[layer] = wanted;
    }
    Graph graph = lowering.lower(plan);
    if (plan == lowering.unchanged()) return graph;
    const std::string summary = compress::summarize_precisions(graph);
    graph.facts.push_back({std::string(compress::kPrecisionFact), summary});
    graph.facts.push_back(
        {std::string(compress::kGateFact), "unchecked: built without data", true});
    fmt::print(stderr, "tael: {}; unchecked, as it was built without data\n", summary);
    return graph;
  }

  static std::string one_of(const std::string& ours, const std::string& theirs,
                            std::string_view our_name, std::string_view their_name) {
    if (ours.empty() && theirs.empty())
      fail(ErrorCode::InvalidArgument, "{} is required; see 'tael build --help'", our_name);
    if (!ours.empty() && !theirs.empty())
      fail(ErrorCode::InvalidArgument, "give {} or {}, not both", our_name, their_name);
    return ours + theirs;
  }

  std::string model_;
  std::string output_;
  std::string precision_ = "fp32";
  std::vector<std::string> calibration_;
  ModelOptions target_;
  TuningFlags tuning_;

  std::string onnx_;
  std::string save_engine_;
  std::string workspace_;
  bool bf16_ = false;
  bool fp16_ = false;
};

}  // namespace

std::unique_ptr<Command> make_build_command() { return std::make_unique<BuildCommand>(); }

}  // namespace tael::cli
