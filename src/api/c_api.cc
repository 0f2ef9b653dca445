#include "tael/c_api.h"

#include <cstdio>

#include "api/c_options.h"
#include "base/error.h"
#include "base/version.h"
#include "ir/tensor.h"

namespace tael {
namespace {

static_assert(TAEL_FLOAT32 == static_cast<int>(DType::F32) &&
              TAEL_STRING == static_cast<int>(DType::String) && TAEL_MAX_RANK == Shape::kMaxRank);
static_assert(TAEL_INVALID_ARGUMENT == static_cast<int>(ErrorCode::InvalidArgument) + 1 &&
              TAEL_INTERNAL == static_cast<int>(ErrorCode::Internal) + 1);

// Of a fixed size, so that running out of memory can be reported too.
thread_local char last_error[4096];

TaelStatus remember_failure(TaelStatus status, const char* message) {
  std::snprintf(last_error, sizeof last_error, "%s", message);
  return status;
}

// Runs `work` unless one of the pointers is null, and lets no exception out.
template <class Work>
TaelStatus guarded(std::initializer_list<const void*> pointers, Work work) noexcept {
  if (std::ranges::count(pointers, nullptr) > 0)
    return remember_failure(TAEL_INVALID_ARGUMENT, "an argument that must point somewhere is NULL");
  try {
    work();
    return TAEL_OK;
  } catch (const Error& error) {
    const auto status = static_cast<TaelStatus>(static_cast<int>(error.code()) + 1);
    return remember_failure(status, error.what());
  } catch (const std::bad_alloc&) {
    return remember_failure(TAEL_UNAVAILABLE, "out of memory");
  } catch (const std::exception& error) {
    return remember_failure(TAEL_INTERNAL, error.what());
  }
}

TaelTensor to_c_tensor(const TensorView& view) {
  TaelTensor tensor{static_cast<int32_t>(view.dtype), static_cast<int32_t>(view.shape.rank())};
  std::ranges::copy(view.shape, tensor.shape);
  tensor.data = view.data;
  return tensor;
}

// `texts` holds what a tensor of strings points to.
TensorView from_c_tensor(const TaelTensor& tensor, std::vector<std::string_view>& texts) {
  if (tensor.type < 0 || tensor.type > TAEL_STRING || tensor.rank < 0 ||
      tensor.rank > TAEL_MAX_RANK) {
    fail(ErrorCode::InvalidArgument, "a tensor cannot have the type {} and the rank {}",
         tensor.type, tensor.rank);
  }
  TensorView view{static_cast<DType>(tensor.type), Shape(std::span(tensor.shape, tensor.rank)),
                  tensor.data};
  byte_size(view.dtype, view.shape);  // Throws for a shape that no tensor can have.
  if (view.dtype != DType::String || view.data == nullptr) return view;
  texts.clear();
  for (const TaelString& text :
       std::span(static_cast<const TaelString*>(tensor.data), view.shape.elements()))
    texts.emplace_back(text.data, text.size);
  view.data = texts.data();
  return view;
}

const char* describe_port(std::span<const TensorInfo> ports, size_t index, TaelTensor* about) {
  if (index >= ports.size()) return nullptr;
  if (about != nullptr) *about = to_c_tensor({ports[index].dtype, ports[index].shape});
  return ports[index].name.c_str();
}

const ColumnInfo* find_column(std::span<const TensorInfo> ports, size_t port, size_t column) {
  if (port >= ports.size()) return nullptr;
  const std::vector<ColumnInfo>& columns = ports[port].columns;
  return column < columns.size() ? &columns[column] : nullptr;
}

}  // namespace

// Outputs in the form that C reads.
class COutputs {
 public:
  explicit COutputs(size_t most) : tensors_(most), texts_(most) {}

  TaelPrediction show(const Prediction& prediction) {
    for (size_t i = 0; i < prediction.outputs.size(); ++i) {
      const TensorView& output = prediction.outputs[i];
      tensors_[i] = to_c_tensor(output);
      if (output.dtype != DType::String) continue;
      texts_[i].clear();
      for (const std::string_view text : output.values<std::string_view>())
        texts_[i].push_back({text.data(), text.size()});
      tensors_[i].data = texts_[i].data();
    }
    return {tensors_.data(), prediction.outputs.size(), prediction.failed_rows.data(),
            prediction.failed_rows.size()};
  }

 private:
  std::vector<TaelTensor> tensors_;
  std::vector<std::vector<TaelString>> texts_;
};

}  // namespace tael

struct TaelModel {
  // A failed load leaves NULL, which has no ports.
  using Ports = std::span<const tael::TensorInfo>;
  static Ports inputs_of(const TaelModel* one) { return one ? one->model.inputs() : Ports(); }
  static Ports outputs_of(const TaelModel* one) { return one ? one->model.outputs() : Ports(); }

  tael::Model model;
};

struct TaelSession {
  tael::Session session;
  tael::COutputs outputs;
  std::vector<tael::TensorView> inputs;
  std::vector<std::vector<std::string_view>> texts;
  std::string failure;
};

struct TaelStream {
  tael::Stream stream;
  tael::COutputs outputs{stream.outputs().size()};
};

const char* tael_last_error(void) { return tael::last_error; }

const char* tael_version(void) {
  static const std::string text(tael::version());
  return text.c_str();
}

TaelStatus tael_model_load(const char* path, const char* const* options, TaelModel** model) {
  if (model != nullptr) *model = nullptr;
  return tael::guarded({path, model}, [&] {
    *model = new TaelModel{tael::Model::load(path, tael::parse_load_options(options))};
  });
}

void tael_model_free(TaelModel* model) { delete model; }

const char* tael_model_input(const TaelModel* model, size_t input, TaelTensor* about) {
  return tael::describe_port(TaelModel::inputs_of(model), input, about);
}

const char* tael_model_output(const TaelModel* model, size_t output, TaelTensor* about) {
  return tael::describe_port(TaelModel::outputs_of(model), output, about);
}

const char* tael_model_column(const TaelModel* model, size_t input, size_t column) {
  const tael::ColumnInfo* found = tael::find_column(TaelModel::inputs_of(model), input, column);
  return found == nullptr ? nullptr : found->name.c_str();
}

const char* tael_model_category(const TaelModel* model, size_t input, size_t column, size_t index) {
  const tael::ColumnInfo* found = tael::find_column(TaelModel::inputs_of(model), input, column);
  return found == nullptr || index >= found->categories.size() ? nullptr
                                                               : found->categories[index].c_str();
}

const char* tael_model_label(const TaelModel* model, size_t output, size_t column) {
  const tael::ColumnInfo* found = tael::find_column(TaelModel::outputs_of(model), output, column);
  return found == nullptr ? nullptr : found->name.c_str();
}

TaelStatus tael_session_create(const TaelModel* model, int threads, TaelSession** session) {
  if (session != nullptr) *session = nullptr;
  return tael::guarded({model, session}, [&] {
    *session = new TaelSession{tael::Session(model->model, threads),
                               tael::COutputs(model->model.outputs().size())};
  });
}

void tael_session_free(TaelSession* session) { delete session; }

TaelStatus tael_session_run(TaelSession* session, const TaelTensor* inputs, size_t input_count,
                            TaelPrediction* prediction) {
  return tael::guarded({session, inputs, prediction}, [&] {
    *prediction = {};
    session->inputs.resize(input_count);
    session->texts.resize(input_count);
    for (size_t i = 0; i < input_count; ++i)
      session->inputs[i] = tael::from_c_tensor(inputs[i], session->texts[i]);
    *prediction = session->outputs.show(session->session.run(session->inputs));
  });
}

const char* tael_session_failure(TaelSession* session, int64_t row) {
  const auto ask = [&] { session->failure = session->session.failure(row); };
  return tael::guarded({session}, ask) == TAEL_OK ? session->failure.c_str() : tael_last_error();
}

TaelStatus tael_stream_create(const TaelModel* model, const char* const* options,
                              TaelStream** stream) {
  if (stream != nullptr) *stream = nullptr;
  return tael::guarded({model, stream}, [&] {
    *stream = new TaelStream{tael::Stream(model->model, tael::parse_stream_options(options))};
  });
}

TaelStatus tael_stream_sibling(const TaelStream* other, TaelStream** stream) {
  if (stream != nullptr) *stream = nullptr;
  return tael::guarded({other, stream}, [&] { *stream = new TaelStream{other->stream.sibling()}; });
}

void tael_stream_free(TaelStream* stream) { delete stream; }

size_t tael_stream_tick_size(const TaelStream* stream) {
  return stream ? stream->stream.tick_size() : 0;
}

const char* tael_stream_output(const TaelStream* stream, size_t output, TaelTensor* about) {
  return stream ? tael::describe_port(stream->stream.outputs(), output, about) : nullptr;
}

TaelStatus tael_stream_tick(TaelStream* stream, const float* values, size_t count,
                            TaelPrediction* prediction) {
  return tael::guarded({stream, values, prediction}, [&] {
    *prediction = {};
    *prediction = stream->outputs.show({stream->stream.tick({values, count})});
  });
}

TaelStatus tael_stream_prepare(TaelStream* stream) {
  return tael::guarded({stream}, [&] { stream->stream.prepare(); });
}

TaelStatus tael_stream_reset(TaelStream* stream) {
  return tael::guarded({stream}, [&] { stream->stream.reset(); });
}

int tael_stream_warm(const TaelStream* stream) { return stream && stream->stream.warm() ? 1 : 0; }
