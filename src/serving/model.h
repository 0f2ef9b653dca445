#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/device.h"
#include "serving/config/model_config.h"
#include "serving/request.h"

// This folder runs models for many callers at once. A protocol fills a Request with tensors and
// submits it to a Model, which checks it against its Signature and finishes it, then or later.
// There are three kinds. An EngineModel queues requests in a Scheduler, and its workers merge them
// into batches. A StreamModel takes each request as one tick of a sequence. An Ensemble passes
// tensors from one model to the next. The workers of all of them run on the threads of a
// WorkerPool.

namespace tael {
class RowSchema;
}

namespace tael::serving {

// One version of a served model. Safe to share among threads. Whoever submits a request holds the
// model until the request is done.
class Model {
 public:
  struct Identity {
    ModelConfig config;
    int64_t version = 1;
    std::shared_ptr<ModelStats> stats = std::make_shared<ModelStats>();  // Outlives a reload.
    TimePoint load_began = Clock::now();
  };
  struct Memory {
    Device device;
    int64_t bytes = 0;
  };

  virtual ~Model() = default;

  const std::string& name() const { return name_; }
  int64_t version() const { return identity_.version; }
  const std::string& version_text() const { return version_text_; }
  const ModelConfig& config() const { return identity_.config; }
  const Signature& signature() const { return signature_; }
  const std::shared_ptr<ModelStats>& stats() const { return identity_.stats; }
  // The inputs as a row of named fields. Throws for a model whose rows have no fixed width.
  const RowSchema& row_schema() const;
  Duration load_time() const { return load_time_; }

  // Returns true if the request is done, and otherwise calls its on_done() later. Every failure is
  // in the request's status. With `may_run_here`, a cheap request runs on this thread.
  bool submit(Request& request, bool may_run_here);

  // The requests that wait.
  virtual int64_t queued() const { return 0; }
  virtual std::vector<Memory> memory() const { return {}; }
  // The models that it calls, by name.
  virtual std::vector<std::string> members() const { return {}; }
  // Why it cannot answer now, though it is loaded. It may search the catalog.
  virtual Status readiness() const;
  virtual bool keeps_sequences() const { return false; }
  // It is on its way out, so nothing should wait for a batch to fill.
  virtual void hurry() {}

 protected:
  Model(Identity identity, Signature signature);

  // As submit(), for inputs that fit the signature. It may throw before it hands the request on.
  virtual bool start(Request& request, bool may_run_here) = 0;

  // Checks the inputs against the signature, and sets the request's rows.
  void check_inputs(Request& request) const;

  // For a request that start() left undone. The model may be gone when this returns.
  void finish(Request& request);

  void note_loaded() { load_time_ = Clock::now() - identity_.load_began; }

 private:
  void record(const Request& request);

  Identity identity_;
  std::string name_;
  std::string version_text_;
  Signature signature_;
  std::shared_ptr<const RowSchema> row_schema_;
  std::string why_no_rows_;
  Duration load_time_{};
};

}  // namespace tael::serving
