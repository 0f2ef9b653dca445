#include "loader/advice.h"

#include <algorithm>

#include "import/document/scalars.h"

namespace tael {
namespace {

constexpr std::string_view kPickle =
    "this is a Python pickle or joblib file, which only Python can read. Load it there, and save "
    "an engine from it: tael.load(joblib.load(path), check=frame).save(\"model.tael\"). Give a "
    "Pipeline whole: its last step alone lacks the preprocessing, and gives wrong scores for raw "
    "columns";
constexpr std::string_view kXgboostSnapshot =
    "this is XGBoost's training configuration or a snapshot of its memory. Save the model with "
    "save_model(\"model.json\")";
constexpr std::string_view kXgboostDump =
    "this is the output of XGBoost's dump_model, which lacks the objective and the base score. "
    "Save the model with save_model(\"model.json\")";
constexpr std::string_view kCompressed =
    "this file is compressed. Decompress it first; if joblib wrote it, load it in Python and save "
    "the model in its library's own format";
constexpr std::string_view kTensorRt =
    "this is a TensorRT plan, which only TensorRT can run. Give Tael the ONNX file that it was "
    "built from";

// First bytes, and the advice for a file that begins with them.
constexpr std::pair<std::string_view, std::string_view> kSignatures[] = {
    {"\x80\x02", kPickle},
    {"\x80\x03", kPickle},
    {"\x80\x04", kPickle},
    {"\x80\x05", kPickle},
    {"ccopy_reg\n", kPickle},
    {"\x78\x01", kPickle},  // zlib, as joblib compresses.
    {"\x78\x5e", kPickle},
    {"\x78\x9c", kPickle},
    {"\x78\xda", kPickle},
    {"\x1f\x8b", kCompressed},
    {"BZh", kCompressed},
    {"\xfd\x37zXZ", kCompressed},
    {"\x28\xb5\x2f\xfd", kCompressed},
    {"CONFIG-offset:", kXgboostSnapshot},
    {"booster[0]:", kXgboostDump},
    {"0:[", kXgboostDump},
    {"ptrt", kTensorRt},
    {"ftrt", kTensorRt},
    {"\x89HDF",
     "this is an HDF5 file, such as Keras saves. Convert the model to ONNX with tf2onnx"},
    {"version https://git-lfs",
     "this is a Git LFS pointer, not the model that it stands for. Fetch that with `git lfs pull`"},
};

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

bool is_table(std::string_view bytes) {
  const std::string_view head = bytes.substr(0, 4096);
  const auto is_binary = [](unsigned char c) { return c < '\t' || (c > '\r' && c < ' '); };
  return std::ranges::none_of(head, is_binary) &&
         head.substr(0, head.find('\n')).find_first_of(",;\t") != std::string_view::npos;
}

[[noreturn]] void refuse(std::string_view advice) { fail(ErrorCode::Unsupported, "{}", advice); }

}  // namespace

void refuse_file(std::string_view bytes) {
  check_model(!trim_space(bytes).empty(), "the file is empty: save or copy the model again");
  for (const auto& [signature, advice] : kSignatures) {
    if (bytes.starts_with(signature)) refuse(advice);
  }
  if (bytes.starts_with("PK\x03\x04")) {
    refuse(contains(bytes, "/data.pkl") || contains(bytes, "/archive_format")
               ? "this is a PyTorch file. Export the model to ONNX: "
                 "torch.onnx.export(model, example_inputs, \"model.onnx\")"
               : "this is a zip archive. Unpack it and give the model file inside; convert a Keras "
                 "model to ONNX with tf2onnx");
  }
  if (is_table(bytes))
    refuse(
        "this looks like a table of data, not a model. The model comes first, then the data; a "
        "scorecard needs the columns Variable, Bin and Points");
  refuse_unknown("its format is not one that Tael knows");
}

void refuse_lookalike(const Element& root) {
  if (root.is_list() && root.size() > 0 && !root.is_list_of_numbers()) {
    const Element first = root.items().front();
    if (first.find("nodeid") || first.find("bias")) refuse(kXgboostDump);
  }
  if (root.find("tree_info") && root.find("max_feature_idx")) {
    refuse(
        "this is the output of LightGBM's dump_model, which even LightGBM cannot load. Save the "
        "model with save_model(\"model.txt\")");
  }
  const std::optional<Element> learner = root.find("learner");
  if ((learner && learner->find("learner_train_param")) || root.find("Config"))
    refuse(kXgboostSnapshot);
}

void refuse_unknown(std::string_view finding) {
  fail(ErrorCode::Unsupported,
       "{}. Tael reads XGBoost, LightGBM (text), CatBoost, Treelite, ONNX, PMML, points "
       "scorecards, MLflow's folders, and its own hybrid, text and engine files",
       finding);
}

}  // namespace tael
