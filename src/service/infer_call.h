#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "service/parameters.h"
#include "service/service.h"

namespace tael::service {

// Who sent a request, when, and on what terms.
struct Caller {
  int tenant = 0;
  TimePoint received;
  TimePoint deadline = kNever;
  TraceContext trace;
};

// An inference request between the wire and its model: all that does not depend on the protocol.
// A codec fills it during start(), and reads it during conclude(). It may then be used again.
class InferCall : public serving::Request {
 public:
  struct Output {
    int index = 0;  // In the model's signature.
    TensorParameters parameters;
    std::optional<Region> region;

    // These are set for conclude().
    TensorView tensor;
    size_t bytes_in_region = 0;
  };

  explicit InferCall(Service& service) : service_(service) {}

  // Calls `decode` and submits the result. Returns true if it is done, and otherwise calls
  // on_done() later.
  bool start(const Caller& caller, FunctionRef<void()> decode);

  // Once it is done: calls `encode` if all went well, keeps the accounts, and says how it ended.
  Status conclude(FunctionRef<void()> encode);

  // For `decode`, which calls choose_model() first. Each throws for what the model cannot take.
  void choose_model(std::string_view name, std::string_view version);
  void set_parameter(std::string_view name, const Parameter& value);
  // The codec sets the result's data.
  TensorView& add_input(std::string_view name, DType dtype, const Shape& shape);
  TensorView& add_input(std::string_view name, std::string_view datatype, const Shape& shape);
  void read_from_shared_memory(const TensorParameters& parameters, TensorView& input);
  void request_output(std::string_view name, const TensorParameters& parameters);

  const serving::Model& model() const { return *model_; }
  const RequestParameters& parameters() const { return parameters_; }
  // Those asked for, or else all.
  const std::vector<Output>& reply_outputs() const { return reply_outputs_; }
  const std::string& name_of(const Output& output) const {
    return model_->signature().outputs[output.index].name;
  }

  std::string id;

 private:
  void check_complete() const;
  Region region_of(const TensorParameters& parameters) const;
  void prepare_outputs();
  void report(bool computed, TimePoint now);

  Service& service_;
  std::shared_ptr<serving::Model> model_;
  TimePoint received_;
  bool reached_model_ = false;
  TraceContext trace_;
  RequestParameters parameters_;
  int64_t input_bytes_ = 0;
  std::vector<Output> reply_outputs_;
};

// As at_place, but it builds the place only if `work` throws.
template <class Work>
void at_input(std::string_view name, const Work& work) {
  try {
    work();
  } catch (const Error& error) {
    fail(error.code(), "the input '{}': {}", name, error.what());
  }
}

// Throws InvalidArgument for a negative extent, or for too many.
void append_extent(int64_t extent, Shape& shape);

}  // namespace tael::service
