#include "backends/onnxruntime/onnxruntime_backend.h"

#include "backends/onnxruntime/program.h"
#include "ops/delegate.h"

namespace tael {
namespace {

class Delegating : public Backend {
 public:
  explicit Delegating(std::shared_ptr<const Backend> native) : native_(std::move(native)) {}

  Device device() const override { return native_->device(); }
  std::string description() const override { return native_->description(); }
  std::string hardware() const override { return native_->hardware(); }

  std::unique_ptr<Program> compile(Graph graph) const override {
    const bool delegated = !graph.nodes.empty() && graph.nodes[0].op == kDelegate.name;
    return delegated ? make_onnxruntime_program(graph) : native_->compile(std::move(graph));
  }

 private:
  std::shared_ptr<const Backend> native_;
};

}  // namespace

std::shared_ptr<const Backend> with_onnxruntime(std::shared_ptr<const Backend> native) {
  return std::make_shared<Delegating>(std::move(native));
}

}  // namespace tael
