#include "import/vocabulary/vocabulary.h"

#include <algorithm>
#include <charconv>

#include "base/file.h"
#include "base/utf8.h"
#include "import/document/scalars.h"
#include "import/hybrid/description.h"
#include "ops/gather.h"
#include "ops/map.h"
#include "ops/movement.h"
#include "ops/vocabulary.h"

namespace tael {
namespace {

// Whether the text is how an int64 is written, with no plus sign and no leading zeros.
bool is_plain_integer(std::string_view text) {
  int64_t number = 0;
  std::from_chars(std::to_address(text.begin()), std::to_address(text.end()), number);
  return std::to_string(number) == text;
}

VocabularyBuilder read_ids(const std::string& path, DType dtype) {
  const Buffer file = read_file(path);
  std::string_view rest = file.text();
  if (rest.starts_with("\xef\xbb\xbf")) rest.remove_prefix(3);
  check_model(rest.find('\0') == std::string_view::npos, "{} is not UTF-8 text", path);
  rest = rest.substr(0, rest.find_last_not_of("\r\n") + 1);
  check_model(!rest.empty(), "{} holds no id", path);
  const char line_end = rest.find('\n') == std::string_view::npos ? '\r' : '\n';
  VocabularyBuilder ids(std::ranges::count(rest, line_end) + 1);
  while (!rest.empty()) {
    std::string_view id = rest.substr(0, rest.find(line_end));
    rest.remove_prefix(std::min(rest.size(), id.size() + 1));
    id = id.substr(0, id.find_last_not_of('\r') + 1);
    const int64_t line = ids.size() + 1;
    check_model(id.find_first_not_of(" \t") != id.npos,
                "{}: line {} is empty, and each line is the id of one row", path, line);
    check_model(valid_utf8_length(id) == id.size(),
                "{}: line {} is not UTF-8: save the file as that", path, line);
    check_model(id.find('\r') == id.npos, "{}: line {} holds a line break of another kind", path,
                line);
    if (dtype == DType::I64 && !is_plain_integer(id))
      fail(ErrorCode::InvalidModel, "{}: line {}: {} is not an int64", path, line, excerpt(id));
    if (const std::optional<int64_t> earlier = ids.add(id)) {
      fail(ErrorCode::InvalidModel, "{}: line {}: {} is already on line {}", path, line,
           excerpt(id), *earlier + 1);
    }
  }
  return ids;
}

int64_t count_or_zero(const Element& entry, std::string_view member) {
  const std::optional<Element> found = entry.find(member);
  const int64_t count = found ? found->number<int64_t>() : 0;
  if (count < 0) found->reject("this cannot be negative");
  return count;
}

// Gives a network new inputs, of ids, in place of those that took rows.
class IdInputs {
 public:
  IdInputs(Graph& graph, const std::string& path)
      : graph_(graph), path_(path), network_(std::exchange(graph.nodes, {})) {}

  void replace(const Input& input, const Element& feed) {
    const TensorType wanted = graph_.type(input.value);
    feed.check(wanted.dtype == DType::I64 || wanted.dtype == DType::I32,
               "the network takes {} here, and rows are int32 or int64", dtype_name(wanted.dtype));
    table_rows_ = smallest_table(input.value);
    const ValueId rows =
        feed.is_list() ? add_columns(feed, wanted.dims) : add_ids(feed, input.name, wanted.dims);
    const ValueId fed = add_cast(graph_, rows, wanted.dtype);
    for (Node& node : network_) std::ranges::replace(node.inputs, input.value, fed);
    for (Output& output : graph_.outputs) {
      if (output.value == input.value) output.value = fed;
    }
  }

  void finish() { graph_.nodes.insert(graph_.nodes.end(), network_.begin(), network_.end()); }

 private:
  // Of those that the input indexes as it is.
  int64_t smallest_table(ValueId input) const {
    int64_t rows = graph_.type(input).dtype == DType::I32 ? INT32_MAX : INT64_MAX;
    for (const Node& node : network_) {
      if (node.op != kGather.name || node.inputs[1] != input) continue;
      if (const Tensor* table = graph_.constant(node.inputs[0]))
        rows = std::min(rows, table->shape()[node.get<int64_t>("axis")]);
    }
    return rows;
  }

  ValueId add_columns(const Element& list, const Dims& dims) {
    list.check(dims.size() == 2 && dims[1] == static_cast<int64_t>(list.size()),
               "there are {} columns here, but the network takes {}", list.size(),
               graph_.describe({DType::I64, dims}));
    std::vector<ValueId> columns;
    for (const Element& entry : list.items())
      columns.push_back(add_ids(entry, entry["name"].text(), {dims[0], 1}));
    return add_concat(graph_, columns, 1);
  }

  ValueId add_ids(const Element& entry, const std::string& name, const Dims& dims) {
    constexpr std::string_view kKeys[] = {"name", "type", "ids", "buckets", "first_row"};
    for (const Element& member : entry.members()) {
      member.check(std::ranges::count(kKeys, member.key()) > 0,
                   "this is not one of: name type ids buckets first_row");
    }
    const std::optional<Element> stated = entry.find("type");
    const std::string type = stated ? stated->text() : "string";
    if (type != "string" && type != "int64") stated->reject("the type is 'string' or 'int64'");
    const DType dtype = type == "string" ? DType::String : DType::I64;

    const std::optional<Element> file = entry.find("ids");
    const std::string ids_path = file ? hybrid::path_of_part(*file, path_) : "";
    const VocabularyBuilder ids = file ? read_ids(ids_path, dtype) : VocabularyBuilder(0);
    const int64_t buckets = count_or_zero(entry, "buckets");
    const int64_t first_row = count_or_zero(entry, "first_row");
    entry.check(ids.size() > 0 || buckets > 0, "give some 'ids', or 'buckets', or both");

    const std::string shown = entry.find("name") ? entry["name"].text() : name;
    const ValueId x = graph_.add_input(shown, {dtype, dims});
    const ValueId rows =
        entry.blame([&] { return ids.add_look_up(graph_, x, first_row, buckets); });
    entry.check(first_row + ids.size() + buckets <= table_rows_,
                "{} ids and {} buckets from row {} do not fit the network's table of {} rows",
                ids.size(), buckets, first_row, table_rows_);
    graph_.nodes.back().layers = {"Vocabulary"};
    graph_.source_layers.push_back({shown, "Vocabulary"});
    graph_.facts.push_back(
        {"vocabulary of " + shown, fmt::format("{} ids and {} buckets", ids.size(), buckets)});
    return rows;
  }

  Graph& graph_;
  const std::string& path_;
  std::vector<Node> network_;
  int64_t table_rows_ = 0;
};

}  // namespace

Graph import_vocabulary(const Element& description, const std::string& path,
                        const ImportOptions& options, LoadPart load) {
  hybrid::check_members(description, "tael_vocabulary", "tael_vocabulary network inputs");
  Graph graph = load(hybrid::path_of_part(description["network"], path), options);
  const Element feeds = description["inputs"];
  feeds.check(!feeds.members().empty(), "name at least one input of the network");
  for (const Element& feed : feeds.members()) {
    feed.check(std::ranges::count(graph.inputs, feed.key(), &Input::name) > 0,
               "the network has no such input; `tael inspect` lists those that it has");
    feed.check(std::ranges::count(feeds.members(), feed.key(), &Element::key) == 1,
               "this input is named twice");
  }

  IdInputs inputs(graph, path);
  for (const Input& input : std::exchange(graph.inputs, {})) {
    if (const std::optional<Element> feed = feeds.find(input.name))
      inputs.replace(input, *feed);
    else
      graph.inputs.push_back(input);
  }
  inputs.finish();
  for (const Input& input : graph.inputs) {
    feeds.check(std::ranges::count(graph.inputs, input.name, &Input::name) == 1,
                "two inputs have the name '{}'", input.name);
  }
  return graph;
}

}  // namespace tael
