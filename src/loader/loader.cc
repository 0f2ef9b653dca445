#include "loader/loader.h"

#include <filesystem>

#include "base/file.h"
#include "compiler/passes.h"
#include "engine/engine_file.h"
#include "loader/byte_order_mark.h"
#include "loader/formats.h"

namespace tael {
namespace {

Graph load_engine(const Buffer& bytes, const ImportOptions& options) {
  if (options.all_rounds || options.missing || !options.category_columns.empty() ||
      !options.extra_outputs.empty()) {
    fail(ErrorCode::InvalidArgument,
         "an engine file was built with its import options settled; to change one, build it again "
         "from the model file");
  }
  return read_engine_file(bytes);
}

void record_source_layers(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (node.layers.empty()) node.layers = {node.op};
    graph.source_layers.push_back({node.name, node.layers.front()});
  }
}

}  // namespace

Graph load_graph(const std::string& path, const ImportOptions& options) {
  using std::filesystem::file_type;
  std::error_code unreadable;  // Opening the file reports it.
  const file_type type = std::filesystem::status(path, unreadable).type();
  if (type == file_type::directory)
    fail(ErrorCode::InvalidArgument, "{}: this is a folder; name the model file inside it", path);
  if (type == file_type::character || type == file_type::block)
    fail(ErrorCode::InvalidArgument, "{}: this is a device, not a model file", path);

  Buffer bytes = map_file(path);
  if (is_engine_file(bytes)) return at_place(path, [&] { return load_engine(bytes, options); });
  // Training libraries rewrite their files in place, which would reach through a mapping.
  if (type == file_type::regular) bytes = read_file(path);
  return at_place(path, [&] {
    Graph graph = import_model({path, without_byte_order_mark(bytes)}, options);
    if (graph.source_layers.empty()) record_source_layers(graph);
    canonicalize(graph);
    return graph;
  });
}

}  // namespace tael
