#include "loader/loader.h"

#include <filesystem>

#include "base/file.h"
#include "base/float_mode.h"
#include "compiler/passes.h"
#include "engine/engine_file.h"
#include "loader/formats.h"
#include "loader/mlflow.h"
#include "ops/custom_library.h"
#include "table/encoding_guess.h"

namespace tael {
namespace {

Graph load_engine(const Buffer& bytes, const ImportOptions& options) {
  if (options.all_rounds || options.missing || !options.category_columns.empty() ||
      !options.extra_outputs.empty() || options.backend != "native") {
    fail(ErrorCode::InvalidArgument,
         "an engine file was built with its import options settled; to change one, build it again "
         "from the model file");
  }
  return read_engine_file(bytes);
}

// Text that begins with a byte order mark, as plain UTF-8. Anything else is left as it is.
Buffer without_byte_order_mark(const Buffer& bytes) {
  const std::string_view text = bytes.text();
  if (text.starts_with("\xef\xbb\xbf")) return bytes.slice(3, bytes.size() - 3);
  if (!text.starts_with("\xff\xfe") && !text.starts_with("\xfe\xff")) return bytes;
  const std::string utf8 = decode_text(text);
  return Buffer::copy_of(std::as_bytes(std::span(utf8)));
}

void record_source_layers(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (node.layers.empty()) node.layers = {node.op};
    graph.source_layers.push_back({node.name, node.layers.front()});
  }
}

Graph load_model(ModelFile file, const ImportOptions& options) {
  file.bytes = without_byte_order_mark(file.bytes);
  Graph graph = import_model(file, options);
  finish_import(graph);
  return graph;
}

Graph load_file(const std::string& path, const ImportOptions& options, LoadPart load_part) {
  using std::filesystem::file_type;
  std::error_code unreadable;  // Opening the file reports it.
  const file_type type = std::filesystem::status(path, unreadable).type();
  if (type == file_type::directory)
    fail(ErrorCode::InvalidArgument, "{}: this is a folder; name the model file inside it", path);
  if (type == file_type::character || type == file_type::block)
    fail(ErrorCode::InvalidArgument, "{}: this is a device, not a model file", path);

  for (const std::string& library : options.op_libraries) load_op_library(library);
  Buffer bytes = map_file(path);
  if (is_engine_file(bytes)) return at_place(path, [&] { return load_engine(bytes, options); });
  // Training libraries rewrite their files in place, which would reach through a mapping.
  if (type == file_type::regular) bytes = read_file(path);
  return at_place(path, [&] { return load_model({path, bytes, load_part}, options); });
}

Graph load_file_or_folder(const std::string& path, ImportOptions options, LoadPart load_part) {
  const std::optional<std::string> description = find_mlflow_file(path);
  if (!description) return load_file(path, options, load_part);
  const MlflowModel model = at_place(*description, [&] { return MlflowModel(*description); });
  options.all_rounds |= model.uses_all_rounds;
  Graph graph = load_file(model.path, options, load_part);
  model.describe(graph);
  return graph;
}

}  // namespace

void finish_import(Graph& graph) {
  const StandardFloatMode float_mode;
  if (graph.source_layers.empty()) record_source_layers(graph);
  canonicalize(graph);
}

Graph load_graph(const std::string& path, const ImportOptions& options) {
  const StandardFloatMode float_mode;
  return load_file_or_folder(
      path, options, [](const std::string& part, const ImportOptions& its_options) {
        return load_file_or_folder(
            part, its_options, [](const std::string&, const ImportOptions&) -> Graph {
              fail(ErrorCode::InvalidModel, "a hybrid or a text model cannot be a part of another");
            });
      });
}

Graph load_graph(const Buffer& bytes, const ImportOptions& options) {
  const StandardFloatMode float_mode;
  for (const std::string& library : options.op_libraries) load_op_library(library);
  if (is_engine_file(bytes)) return load_engine(bytes, options);
  const auto refuse_part = [](const std::string& part, const ImportOptions&) -> Graph {
    fail(ErrorCode::InvalidArgument, "the model needs the file {}, so load it by its path", part);
  };
  return load_model({"", bytes, refuse_part}, options);
}

}  // namespace tael
