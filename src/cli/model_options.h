#pragma once

#include <memory>
#include <string>

#include "cli/command.h"
#include "cli/gpu_flags.h"
#include "engine/engine.h"
#include "import/options.h"

namespace tael::cli {

// The options for what a model file does not say.
Options import_options(ImportOptions& import);

// Prints what a job has to say, on standard error.
void print_note(const std::string& note);

// Loads a model, and prints on standard error the choices that its importer made.
Graph load_and_announce(const std::string& path, const ImportOptions& import);

// What every command that runs a model asks for: MODEL, how to read it and where to run it.
struct ModelOptions {
  std::string path;
  ImportOptions import;
  std::string device = "cpu";
  GpuFlags gpu;
  int threads = 1;  // A command with another default sets it before it calls options().

  Option argument();
  Options settings();
  Options options() { return Options{argument()} + settings(); }

  Graph load() const { return load_and_announce(path, import); }
  std::shared_ptr<const Backend> backend() const;
  std::shared_ptr<const Engine> compile(Graph graph, const EngineOptions& options = {}) const;
};

}  // namespace tael::cli
