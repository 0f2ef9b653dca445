#include "backends/onnxruntime/program.h"

#include <algorithm>
#include <map>
#include <mutex>

#include <dlfcn.h>
#include <onnxruntime_c_api.h>

#include "ops/delegate.h"

namespace tael {
namespace {

// In the order of DType.
constexpr ONNXTensorElementDataType kElementTypes[] = {
    ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL,     ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8,     ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16,    ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT32,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32,    ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT64,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64,    ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE,   ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING};

ONNXTensorElementDataType element_type(DType dtype) {
  return kElementTypes[static_cast<int>(dtype)];
}

const OrtApiBase& library() {
  static const OrtApiBase* const kBase = [] {
    void* handle = dlopen(TAEL_ONNXRUNTIME_LIBRARY, RTLD_NOW);
    void* entry = handle ? dlsym(handle, "OrtGetApiBase") : nullptr;
    if (!entry) {
      fail(ErrorCode::Unavailable,
           "cannot load ONNX Runtime: {}. If it came with its own C++ library, put that folder on "
           "LD_LIBRARY_PATH",
           dlerror());
    }
    return reinterpret_cast<decltype(&OrtGetApiBase)>(entry)();
  }();
  return *kBase;
}

const OrtApi& api() {
  static const OrtApi* const kApi = library().GetApi(ORT_API_VERSION);
  if (!kApi) fail(ErrorCode::Unavailable, "ONNX Runtime is older than the one Tael was built with");
  return *kApi;
}

void check(OrtStatus* status, ErrorCode code = ErrorCode::Internal) {
  if (!status) return;
  const std::string message = api().GetErrorMessage(status);
  api().ReleaseStatus(status);
  fail(code, "ONNX Runtime: {}", message);
}

struct Release {
  void operator()(OrtSession* session) const { api().ReleaseSession(session); }
  void operator()(OrtSessionOptions* options) const { api().ReleaseSessionOptions(options); }
  void operator()(OrtValue* value) const { api().ReleaseValue(value); }
  void operator()(OrtTensorTypeAndShapeInfo* info) const {
    api().ReleaseTensorTypeAndShapeInfo(info);
  }
};

template <class T>
using Owned = std::unique_ptr<T, Release>;

// Calls a function of the API that makes a T through its last argument.
template <class T, class Function, class... Args>
Owned<T> make(ErrorCode code, Function function, Args... args) {
  T* made = nullptr;
  check(function(args..., &made), code);
  return Owned<T>(made);
}

const OrtEnv* environment() {
  static const OrtEnv* const kEnvironment = [] {
    OrtEnv* made = nullptr;
    check(api().CreateEnv(ORT_LOGGING_LEVEL_FATAL, "tael", &made));
    check(api().DisableTelemetryEvents(made));
    return made;
  }();
  return kEnvironment;
}

Owned<OrtValue> to_value(const TensorView& view) {
  OrtAllocator* allocator = nullptr;
  check(api().GetAllocatorWithDefaultOptions(&allocator));
  if (view.dtype != DType::String) {
    return make<OrtValue>(ErrorCode::Internal, api().CreateTensorWithDataAsOrtValue,
                          allocator->Info(allocator), const_cast<void*>(view.data),
                          byte_size(view.dtype, view.shape), view.shape.begin(), view.shape.rank(),
                          element_type(view.dtype));
  }
  auto value = make<OrtValue>(ErrorCode::Internal, api().CreateTensorAsOrtValue, allocator,
                              view.shape.begin(), view.shape.rank(), element_type(view.dtype));
  size_t index = 0;
  for (const std::string_view text : view.values<std::string_view>())
    check(api().FillStringTensorElement(value.get(), std::string(text).c_str(), index++));
  return value;
}

void expect_type(const OrtValue* value, const TensorView& declared, std::string_view name) {
  const auto info =
      make<OrtTensorTypeAndShapeInfo>(ErrorCode::Unsupported, api().GetTensorTypeAndShape, value);
  size_t rank = 0;
  check(api().GetDimensionsCount(info.get(), &rank));
  std::vector<int64_t> extents(rank);
  check(api().GetDimensions(info.get(), extents.data(), rank));
  ONNXTensorElementDataType type{};
  check(api().GetTensorElementType(info.get(), &type));
  if (type != element_type(declared.dtype) || Shape(extents) != declared.shape) {
    fail(ErrorCode::Unsupported, "the output '{}' came out as {}, but the file declares {} {}",
         name, format_shape(Shape(extents)), dtype_name(declared.dtype),
         format_shape(declared.shape));
  }
}

// `characters` keeps what string elements point to.
void copy_out(OrtValue* value, const MutableTensorView& output, std::string& characters) {
  if (output.dtype != DType::String) {
    void* data = nullptr;
    check(api().GetTensorMutableData(value, &data));
    std::copy_n(static_cast<const std::byte*>(data), byte_size(output.dtype, output.shape),
                static_cast<std::byte*>(output.data));
    return;
  }
  const auto strings = output.values<std::string_view>();
  size_t size = 0;
  check(api().GetStringTensorDataLength(value, &size));
  characters.resize(size);
  std::vector<size_t> starts(strings.size() + 1, size);
  check(
      api().GetStringTensorContent(value, characters.data(), size, starts.data(), strings.size()));
  for (size_t i = 0; i < strings.size(); ++i)
    strings[i] = std::string_view(characters).substr(starts[i], starts[i + 1] - starts[i]);
}

class RuntimeContext : public Context {
 public:
  RuntimeContext(const Graph& graph, OrtSession* session)
      : graph_(graph), session_(session), characters_(graph.outputs.size()) {
    for (const Input& input : graph.inputs) input_names_.push_back(input.name.c_str());
    for (const Output& output : graph.outputs) output_names_.push_back(output.name.c_str());
  }

  void run(const Call& call) override {
    std::vector<Owned<OrtValue>> owned;
    std::vector<const OrtValue*> inputs;
    for (size_t i = 0; i < graph_.inputs.size(); ++i) {
      const TensorType& type = graph_.type(graph_.inputs[i].value);
      owned.push_back(to_value({type.dtype, evaluate(type.dims, call.symbols), call.inputs[i]}));
      inputs.push_back(owned.back().get());
    }
    std::vector<OrtValue*> outputs(output_names_.size());
    check(api().Run(session_, nullptr, input_names_.data(), inputs.data(), inputs.size(),
                    output_names_.data(), outputs.size(), outputs.data()),
          ErrorCode::InvalidArgument);
    for (OrtValue* output : outputs) owned.emplace_back(output);

    for (size_t i = 0; i < outputs.size(); ++i) {
      const TensorType& type = graph_.type(graph_.outputs[i].value);
      const MutableTensorView view{type.dtype, evaluate(type.dims, call.symbols), call.outputs[i]};
      expect_type(outputs[i], view, output_names_[i]);
      copy_out(outputs[i], view, characters_[i]);
    }
  }

 private:
  const Graph& graph_;
  OrtSession* session_;
  std::vector<const char*> input_names_;
  std::vector<const char*> output_names_;
  std::vector<std::string> characters_;
};

class RuntimeProgram : public Program {
 public:
  explicit RuntimeProgram(Graph graph) : graph_(std::move(graph)) { session_for(1); }

  std::unique_ptr<Context> make_context(int threads) const override {
    return std::make_unique<RuntimeContext>(graph_, session_for(threads));
  }

  std::vector<StepInfo> steps() const override {
    return {{"", node().layers, graph_.type(graph_.outputs[0].value),
             fmt::format("ONNX Runtime {}", library().GetVersionString())}};
  }

  MemoryUse memory_use(Symbols /*symbols*/) const override {
    return {static_cast<int64_t>(model().size())};
  }

 private:
  const Node& node() const { return graph_.nodes[0]; }
  const Buffer& model() const { return graph_.constant(node().inputs[0])->buffer(); }

  // A session's threads are set as it is made, so contexts share one for each count.
  OrtSession* session_for(int threads) const {
    const std::scoped_lock lock(mutex_);
    Owned<OrtSession>& session = sessions_[threads];
    if (session) return session.get();
    const auto options = make<OrtSessionOptions>(ErrorCode::Internal, api().CreateSessionOptions);
    check(api().SetIntraOpNumThreads(options.get(), threads));
    check(api().AddSessionConfigEntry(options.get(),
                                      "session.model_external_initializers_file_folder_path",
                                      node().get<std::string>("folder").c_str()));
    session = make<OrtSession>(ErrorCode::InvalidModel, api().CreateSessionFromArray, environment(),
                               model().data(), model().size(), options.get());
    return session.get();
  }

  Graph graph_;
  mutable std::mutex mutex_;
  mutable std::map<int, Owned<OrtSession>> sessions_;
};

}  // namespace

std::unique_ptr<Program> make_onnxruntime_program(const Graph& graph) {
  return std::make_unique<RuntimeProgram>(graph);
}

}  // namespace tael
