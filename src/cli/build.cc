#include "cli/build_flags.h"
#include "cli/commands.h"

namespace tael::cli {
namespace {

class BuildCommand : public Command {
 public:
  Options options() override {
    Options trtexec = {
        {"--onnx", &onnx_, "MODEL", "The same as MODEL"},
        {"--saveEngine", &save_engine_, "FILE", "The same as -o"},
        {"--workspace", &workspace_, "MIB", "Ignored: Tael plans the memory that a model needs"},
    };
    for (Option& option : trtexec) option.group = "As trtexec spells them";
    return flags_.options({{"MODEL", &model_, "", "A model file"},
                           {"-o,--output", &output_, "FILE.tael", "The engine file to write"}}) +
           trtexec;
  }

  std::string notes() const override {
    return "Examples:\n  tael build model.json -o model.tael\n"
           "  tael build model.onnx -o model.tael --precision int8 --data rows.csv --label bad\n"
           "The engine file runs on any device, and every command takes it as MODEL.";
  }

  Exit run() override {
    const std::string model = one_of(model_, onnx_, "MODEL", "--onnx");
    const std::string output = one_of(output_, save_engine_, "-o FILE.tael", "--saveEngine");
    return flags_.build(model, output, std::nullopt);
  }

 private:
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
  BuildFlags flags_;

  std::string onnx_;
  std::string save_engine_;
  std::string workspace_;
};

}  // namespace

std::unique_ptr<Command> make_build_command() { return std::make_unique<BuildCommand>(); }

}  // namespace tael::cli
