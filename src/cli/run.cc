#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <map>

#include "base/file.h"
#include "base/thread_pool.h"
#include "cli/commands.h"
#include "cli/model_options.h"
#include "engine/runner.h"
#include "jobs/overwrite.h"
#include "jobs/tensor_inputs.h"
#include "table/npy.h"

namespace tael::cli {
namespace {

class RunCommand : public Command {
 public:
  Options options() override {
    model_.threads = available_cores();
    return model_.options() +
           Options{
               {"--input", &inputs_, "NAME=FILE.npy",
                "One for each input of the model. With a single input, FILE.npy is enough"},
               {"-o,--output", &folder_, "DIR", "Where to write <output name>.npy", true},
               {"--select", &outputs_, "NAME",
                "Compute only this output, which may be one that 'tael inspect' lists as on "
                "request; may be repeated"},
               {"--keep-going", &keep_going_, "",
                "If some rows fail, write NaN or 0 for them, and exit with status 3"},
           };
  }

  std::string notes() const override {
    return "Example:\n  tael run model.onnx --input dense=dense.npy --input ids=ids.npy -o out";
  }

  Exit run() override {
    Graph graph = model_.load();
    const std::vector<std::string> paths = input_paths(graph, inputs_);
    std::vector<Tensor> inputs = read_inputs(paths);
    EngineOptions options = engine_options_for(inputs);
    options.outputs = outputs_;
    const std::shared_ptr<const Engine> engine = model_.compile(std::move(graph), options);
    convert_inputs(engine->graph(), inputs);
    for (const Output& output : engine->graph().outputs) {
      for (const std::string& path : paths) refuse_to_overwrite(path, path_of(output));
    }

    Runner runner(engine, model_.threads);
    const Results results = runner.run(views_of(inputs));
    report_failed_rows(*engine, results);
    write_outputs(engine->graph(), results);
    return results.failed_rows == 0 ? Exit::Success : Exit::CheckFailed;
  }

 private:
  // An ONNX name such as "/layer/Relu_output_0" must not lead out of the folder.
  std::string path_of(const Output& output) const {
    std::string name = output.name;
    std::ranges::replace_if(name, [](char c) { return c == '/' || c == '\0'; }, '_');
    return fmt::format("{}/{}.npy", folder_, name);
  }

  void report_failed_rows(const Engine& engine, const Results& results) const {
    for (size_t row = 0; row < results.faults.size(); ++row) {
      if (results.faults[row] == kNoFault) continue;
      const std::string message =
          fmt::format("row {} (counting from 0): {}", row, engine.describe(results.faults[row]));
      if (!keep_going_) {
        fail(ErrorCode::InvalidArgument, "{}. {} of {} rows failed; --keep-going writes the rest",
             message, results.failed_rows, results.faults.size());
      }
      fmt::print(stderr, "tael: {}\n", message);
    }
  }

  // No file gets its name until all are written.
  void write_outputs(const Graph& graph, const Results& results) const {
    std::error_code error;
    std::filesystem::create_directories(folder_, error);
    if (error) fail(ErrorCode::Io, "cannot make the folder {}: {}", folder_, error.message());

    std::map<std::string, OutputFile> files;
    for (size_t i = 0; i < graph.outputs.size(); ++i) {
      const std::string path = path_of(graph.outputs[i]);
      const auto [file, is_new] = files.try_emplace(path, path);
      if (!is_new) {
        fail(ErrorCode::InvalidArgument,
             "two outputs would both be written to {}; choose one with --select", path);
      }
      write_npy(results.outputs[i], file->second);
    }
    for (auto& [path, file] : files) file.commit();
  }

  ModelOptions model_;
  std::vector<std::string> inputs_;
  std::vector<std::string> outputs_;
  std::string folder_;
  bool keep_going_ = false;
};

}  // namespace

std::unique_ptr<Command> make_run_command() { return std::make_unique<RunCommand>(); }

}  // namespace tael::cli
