#include "loader/mlflow.h"

#include <algorithm>
#include <filesystem>

#include <yaml-cpp/yaml.h>

#include "base/file.h"
#include "base/strings.h"
#include "import/document/document.h"
#include "import/document/scalars.h"

namespace tael {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLongestMlflowFile = 4 << 20;

// Empty unless the node is a map whose key has a plain value.
std::string text_in(const YAML::Node& map, const char* key) {
  const bool has_text = map && map.IsMap() && map[key] && map[key].IsScalar();
  return has_text ? map[key].Scalar() : "";
}

bool needs_python(const fs::path& file) {
  const fs::path extension = file.extension();
  return extension == ".pkl" || extension == ".pickle" || extension == ".joblib" ||
         extension == ".skops";
}

std::vector<std::string> signature_columns(const std::string& json) {
  if (json.empty()) return {};
  const Document document = at_place("signature", [&] { return Document::from_json(json); });
  std::vector<std::string> names;
  for (const Element& input : document.root().items()) {
    if (!input.find("name") || input.find("tensor-spec") || !input["name"].is_string()) return {};
    names.push_back(input["name"].text());
  }
  return names;
}

[[noreturn]] void refuse_flavours(const std::vector<std::string>& flavours) {
  const auto library = std::ranges::find_if(
      flavours, [](const std::string& name) { return name != "python_function"; });
  if (library == flavours.end()) {
    fail(ErrorCode::Unsupported,
         "this MLflow model is Python code, which only Python can run. Give Tael the model that "
         "the code wraps: tael.load(fitted).save(\"model.tael\")");
  }
  fail(ErrorCode::Unsupported,
       "the flavour {} holds no file that can be read without Python. Load the model there, and "
       "save an engine from it: tael.load(mlflow.{}.load_model(path)).save(\"model.tael\")",
       excerpt(*library), library->substr(0, 40));
}

}  // namespace

std::optional<std::string> find_mlflow_file(const std::string& path) {
  std::error_code absent;
  if (fs::is_regular_file(fs::path(path) / kMlflowFile, absent))
    return fs::path(path) / kMlflowFile;
  return fs::path(path).filename() == kMlflowFile ? std::optional(path) : std::nullopt;
}

MlflowModel::MlflowModel(const std::string& mlflow_file) try {
  const Buffer bytes = read_file(mlflow_file);
  check_model(bytes.size() <= kLongestMlflowFile, "an MLmodel file may have up to {}",
              format_bytes(kLongestMlflowFile));
  const YAML::Node root = YAML::Load(std::string(bytes.text()));
  check_model(root.IsMap() && root["flavors"] && root["flavors"].IsMap(), "it lists no flavors");
  columns = signature_columns(text_in(root["signature"], "inputs"));
  std::vector<std::string> flavours;
  for (const auto& entry : root["flavors"]) {
    flavour = flavours.emplace_back(entry.first.Scalar());
    const fs::path data = fs::path(text_in(entry.second, "data")).lexically_normal();
    if (flavour == "python_function" || data.empty() || needs_python(data)) continue;
    check_model(data.is_relative() && *data.begin() != "..", "its file {} is outside its folder",
                excerpt(data.string()));
    path = fs::path(mlflow_file).parent_path() / data;
    std::error_code absent;
    if (fs::is_directory(path, absent)) continue;  // As those of PyTorch and Keras are.
    const std::string kind = text_in(entry.second, "model_class");
    uses_all_rounds = flavour == "xgboost" && (kind.empty() || kind.ends_with(".Booster"));
    return;
  }
  refuse_flavours(flavours);
} catch (const YAML::Exception& error) {
  fail(ErrorCode::InvalidModel, "line {}: {}", error.mark.line + 1, error.msg);
}

void MlflowModel::describe(Graph& graph) const {
  graph.facts.push_back({"MLflow", "the flavour " + excerpt(flavour)});
  if (graph.inputs.size() != 1) return;
  Input& input = graph.inputs[0];
  const Dims& dims = graph.type(input.value).dims;
  const auto is_named = [](const Column& column) { return !column.name.empty(); };
  if (columns.empty() || dims.size() != 2 || dims[1] != std::ssize(columns) ||
      std::ranges::any_of(input.columns, is_named))
    return;
  input.columns.resize(columns.size());
  for (size_t i = 0; i < columns.size(); ++i) input.columns[i].name = columns[i];
}

}  // namespace tael
