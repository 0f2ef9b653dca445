#include "serving/ensemble.h"

#include <algorithm>
#include <deque>
#include <mutex>

#include "base/error.h"

namespace tael::serving {

// A tensor on its way between two steps.
struct Passing {
  TensorView tensor;
  bool has_batch = false;
  bool is_omitted = false;  // It is an optional input of the ensemble that the request left out.
};

namespace {

// As the steps see one of the ensemble's own tensors.
TensorSpec inside(const TensorSpec& spec) {
  return {spec.name, spec.dtype, spec.reshape.value_or(spec.shape)};
}

// To a model with a batch, a tensor without one is one row, and the other way round. Otherwise it
// may have lost or gained axes of size 1 on its way, as FIL's outputs do.
TensorView fitted(const Passing& given, const TensorSpec& spec, bool wants_batch, int64_t rows) {
  TensorView tensor = given.tensor;
  if (tensor.shape.rank() == spec.shape.rank()) return tensor;
  Shape shape;
  if (wants_batch && !given.has_batch && rows == 1 && tensor.shape.rank() < spec.shape.rank()) {
    shape.push_back(1);
    for (const int64_t extent : tensor.shape) shape.push_back(extent);
  } else if (!wants_batch && given.has_batch && tensor.shape.rank() > 0 && tensor.shape[0] == 1) {
    shape = Shape({tensor.shape.begin() + 1, tensor.shape.end()});
  }
  if (!spec.admits(shape) && spec.shape.rank() > 0) {
    shape = {};
    for (const int64_t extent : spec.shape) shape.push_back(extent == kAnyExtent ? 1 : extent);
    if (spec.shape[0] == kAnyExtent && tensor.shape.rank() > 0) shape[0] = tensor.shape[0];
  }
  if (shape.elements() == tensor.shape.elements()) tensor.shape = shape;
  return tensor;
}

// Their columns' names are not taken, as a member's next version may order those otherwise.
Signature with_members_labels(const ModelPlan& plan, const ModelFinder& find) {
  Signature signature = plan.signature;
  for (const EnsembleStep& step : plan.steps) {
    std::shared_ptr<Model> member;
    if (!attempt([&] { member = find(step.model, step.version); }).ok()) continue;
    const Signature& own = member->signature();
    for (const auto& [theirs, ours] : step.outputs) {
      const int from = find_tensor(own.outputs, theirs);
      const int to = find_tensor(signature.outputs, ours);
      if (from >= 0 && to >= 0 && signature.outputs[to].labels.empty())
        signature.outputs[to].labels = own.outputs[from].labels;
    }
  }
  return signature;
}

bool can_feed(const TensorSpec& from, const TensorSpec& to) {
  if (from.dtype != to.dtype && !(to.either_float && is_float(from.dtype))) return false;
  if (from.shape.rank() != to.shape.rank()) return true;  // Only a request can tell.
  return std::ranges::equal(from.shape, to.shape, [](int64_t a, int64_t b) {
    return a == b || a == kAnyExtent || b == kAnyExtent;
  });
}

std::string describe(const TensorSpec& spec) {
  return fmt::format("{} {}", datatype_name(spec.dtype), format_shape(spec.shape));
}

}  // namespace

// One request on its way through the steps. It belongs to whichever thread ends the last of them.
class Ensemble::Run {
 public:
  Run(Ensemble& ensemble, Request& request)
      : ensemble_(ensemble), request_(request), tensors_(ensemble.tensors_.size()) {
    for (size_t i = 0; i < request.inputs.size(); ++i) {
      TensorView input = request.inputs[i];
      if (!request.omits(i)) input.shape = ensemble.signature().inputs[i].as_inside(input.shape);
      tensors_[i] = {input, has_batch(ensemble), request.omits(i)};
    }
    for (const Step& step : ensemble.steps_) calls_.emplace_back(*this, step);
  }

  // Takes the result of a step, if any, and starts every step that can start. Returns true to the
  // one caller that finds the request done, which then owns the run.
  bool advance(const Request* ended, bool may_run_here) {
    std::unique_lock lock(mutex_);
    if (ended != nullptr) collect(static_cast<const Call&>(*ended));
    while (Call* call = next_call()) {
      call->launched = true;
      ++unfinished_;
      call->status = attempt([&] { prepare(*call); });
      bool done = true;
      if (call->status.ok()) {
        const std::shared_ptr<Model> member = call->member;
        lock.unlock();
        done = member->submit(*call, may_run_here);
        lock.lock();
      }
      if (!done) continue;
      collect(*call);
      --unfinished_;
    }
    if (--unfinished_ > 0) return false;
    if (request_.status.ok()) request_.status = attempt([&] { present(); });
    return true;
  }

 private:
  struct Call final : Request {
    Call(Run& its_run, const Step& its_step) : run(its_run), step(its_step) {}

    void on_done() override {
      if (!run.advance(this, false)) return;
      Ensemble& ensemble = run.ensemble_;
      Request& request = run.request_;
      delete &run;
      ensemble.finish(request);
    }

    Run& run;
    const Step& step;
    std::shared_ptr<Model> member;
    bool launched = false;
  };

  static bool has_batch(const Model& model) { return model.signature().max_rows > 0; }

  Call* next_call() {
    if (!request_.status.ok()) return nullptr;
    const auto exists = [&](const Link& link) { return tensors_[link.tensor].has_value(); };
    const auto found = std::ranges::find_if(calls_, [&](const Call& call) {
      return !call.launched && std::ranges::all_of(call.step.inputs, exists);
    });
    return found == calls_.end() ? nullptr : &*found;
  }

  void prepare(Call& call) {
    call.member = ensemble_.find_(call.step.model, call.step.version);
    call.terms = request_.terms;
    call.cancelled = request_.cancelled.load();
    call.bytes_held_elsewhere = bytes_held_;
    for (const TensorSpec& spec : call.member->signature().inputs) {
      const auto link = std::ranges::find(call.step.inputs, spec.name, &Link::name);
      const bool is_mapped = link != call.step.inputs.end();
      if (!is_mapped && !spec.optional)
        fail(ErrorCode::Internal, "its new input '{}' is not mapped", spec.name);
      const bool is_omitted = !is_mapped || tensors_[link->tensor]->is_omitted;
      if (is_omitted && !spec.optional) {
        fail(ErrorCode::InvalidArgument, "it needs the input '{}', which the request leaves out",
             ensemble_.tensors_[link->tensor]);
      }
      call.omitted.push_back(is_omitted);
      call.inputs.push_back(is_omitted ? TensorView()
                                       : fitted(*tensors_[link->tensor], spec,
                                                has_batch(*call.member), request_.rows));
    }
  }

  void collect(const Call& call) {
    Status status = call.status;
    for (const Link& link : call.step.outputs) {
      if (!status.ok()) break;
      const int index = find_tensor(call.member->signature().outputs, link.name);
      if (index >= 0)
        tensors_[link.tensor] = {call.outputs[index], has_batch(*call.member)};
      else
        status = {Status::Internal, fmt::format("it no longer has the output '{}'", link.name)};
    }
    request_.times += call.times;
    bytes_held_ += static_cast<int64_t>(call.memory.bytes_in_use());
    if (status.ok() || !request_.status.ok()) return;
    status.message = fmt::format("in ensemble '{}', the step '{}': {}", ensemble_.name(),
                                 call.step.model, status.message);
    request_.status = std::move(status);
  }

  void present() {
    const std::vector<TensorSpec>& specs = ensemble_.signature().outputs;
    for (size_t i = 0; i < specs.size(); ++i) {
      if (tensors_[ensemble_.results_[i]]->is_omitted)
        fail(ErrorCode::InvalidArgument, "the request leaves out '{}'", specs[i].name);
      TensorView output = fitted(*tensors_[ensemble_.results_[i]], inside(specs[i]),
                                 has_batch(ensemble_), request_.rows);
      output.shape = specs[i].as_outside(output.shape);
      request_.outputs.push_back(request_.memory.copy(output));
    }
    request_.started = request_.submitted;
    request_.ended = Clock::now();
    ensemble_.stats()->record_batch(request_.rows, request_.times, false);
  }

  Ensemble& ensemble_;
  Request& request_;
  std::mutex mutex_;
  std::vector<std::optional<Passing>> tensors_;
  std::deque<Call> calls_;
  int64_t bytes_held_ = request_.bytes_held();  // With the results of the steps that have ended.
  int unfinished_ = 1;                          // Calls to advance() that are due or under way.
};

Ensemble::Ensemble(Identity identity, const ModelPlan& plan, ModelFinder find)
    : Model(std::move(identity), with_members_labels(plan, find)), find_(std::move(find)) {
  check_model(!plan.steps.empty(), "ensemble_scheduling has no step");
  for (const TensorSpec& input : signature().inputs) tensor_named(input.name);
  for (const EnsembleStep& given : plan.steps) {
    Step& step = steps_.emplace_back(Step{given.model, given.version});
    for (const auto& [own, name] : given.inputs) step.inputs.push_back({own, tensor_named(name)});
    for (const auto& [own, name] : given.outputs) step.outputs.push_back({own, tensor_named(name)});
  }
  for (const TensorSpec& output : signature().outputs)
    results_.push_back(tensor_named(output.name));
  check_flow();
  note_loaded();
}

int Ensemble::tensor_named(const std::string& name) {
  const auto index = std::ranges::find(tensors_, name) - tensors_.begin();
  if (index == tensors_.size()) tensors_.push_back(name);
  return static_cast<int>(index);
}

// Goes through the steps as a request would, with each tensor's type in place of its value.
void Ensemble::check_flow() const {
  std::vector<std::optional<TensorSpec>> specs(tensors_.size());
  std::ranges::for_each(signature().inputs, check_reshape);
  std::ranges::for_each(signature().outputs, check_reshape);
  std::ranges::transform(signature().inputs, specs.begin(), inside);
  const auto is_missing = [&](const Link& link) { return !specs[link.tensor].has_value(); };
  std::vector<Step> waiting = steps_;
  while (!waiting.empty()) {
    const auto step = std::ranges::find_if(
        waiting, [&](const Step& each) { return std::ranges::none_of(each.inputs, is_missing); });
    if (step == waiting.end()) {
      fail(ErrorCode::InvalidModel,
           "the step '{}' waits for the tensor '{}', which nothing gives before it",
           waiting[0].model, tensors_[std::ranges::find_if(waiting[0].inputs, is_missing)->tensor]);
    }
    at_place(fmt::format("the step '{}'", step->model), [&] { check_step(*step, specs); });
    waiting.erase(step);
  }
  for (size_t i = 0; i < results_.size(); ++i) {
    const TensorSpec output = inside(signature().outputs[i]);
    const std::optional<TensorSpec>& given = specs[results_[i]];
    check_model(given.has_value(), "no step gives the output '{}'", output.name);
    check_model(can_feed(*given, output), "the output '{}' is listed as {}, but its step gives {}",
                output.name, describe(output), describe(*given));
  }
}

void Ensemble::check_step(const Step& step, std::vector<std::optional<TensorSpec>>& specs) const {
  const std::shared_ptr<Model> member = find_(step.model, step.version);
  const Signature& own = member->signature();
  check_model(!member->keeps_sequences(),
              "it has sequence_batching, and an ensemble does not keep the order of a sequence");
  check_model(own.max_rows == 0 || own.max_rows >= signature().max_rows,
              "its max_batch_size, {}, is below the ensemble's, {}", own.max_rows,
              signature().max_rows);
  for (const Link& link : step.inputs) {
    const int index = find_tensor(own.inputs, link.name);
    check_model(index >= 0, "input_map names '{}', but its inputs are {}", link.name,
                list_names(own.inputs));
    check_model(can_feed(*specs[link.tensor], own.inputs[index]),
                "its input '{}' is {}, but the tensor '{}' is {}", link.name,
                describe(own.inputs[index]), tensors_[link.tensor], describe(*specs[link.tensor]));
  }
  for (const TensorSpec& input : own.inputs) {
    check_model(input.optional || std::ranges::count(step.inputs, input.name, &Link::name) > 0,
                "input_map must map each of {}, and lacks '{}'", list_names(own.inputs),
                input.name);
  }
  for (const Link& link : step.outputs) {
    const int index = find_tensor(own.outputs, link.name);
    check_model(index >= 0, "output_map names '{}', but its outputs are {}", link.name,
                list_names(own.outputs));
    check_model(!specs[link.tensor], "the tensor '{}' has another source", tensors_[link.tensor]);
    specs[link.tensor] = own.outputs[index];
  }
}

std::vector<std::string> Ensemble::members() const {
  std::vector<std::string> names(steps_.size());
  std::ranges::transform(steps_, names.begin(), &Step::model);
  return names;
}

Status Ensemble::readiness() const {
  for (const Step& step : steps_) {
    std::shared_ptr<Model> member;
    Status status = attempt([&] { member = find_(step.model, step.version); });
    if (status.ok()) status = member->readiness();
    if (!status.ok())
      return {Status::Unavailable, fmt::format("the step '{}': {}", step.model, status.message)};
  }
  return {};
}

bool Ensemble::start(Request& request, bool may_run_here) {
  auto* run = new Run(*this, request);
  if (!run->advance(nullptr, may_run_here)) return false;
  delete run;
  return true;
}

}  // namespace tael::serving
