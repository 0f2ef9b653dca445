// CatBoost's own format: "CBM1", a FlatBuffer with the trees, and one more for each table of CTRs.
// It is rewritten as the document that format="json" gives, with the tables in a denser form.

#include <algorithm>
#include <map>

#include "base/strings.h"
#include "import/catboost/catboost.h"
#include "import/catboost/flat_table.h"
#include "import/document/scalars.h"
#include "import/document/ubjson_writer.h"

namespace tael {
namespace {

using catboost::FlatTable;

// The fields of CatBoost's tables, in the order of its schemas.
namespace core {
enum : uint8_t { kVersion, kTrees, kInfo, kParts };
}
namespace trees {
enum : uint8_t {
  kWidth,
  kSplits,
  kSizes,
  kStarts,
  kCategories,
  kNumbers,
  kOneHots,
  kCtrs,
  kLeafValues,
  kLeafWeights,
  kSteps,
  kLeafOfNode,
  kTexts,
  kEstimated,
  kScale,
  kBias,
  kBiases,
  kBins,
  kEmbeddings,
};
}
namespace number {
enum : uint8_t { kHasNans, kIndex, kFlatIndex, kBorders, kName, kNanTreatment };
}
namespace category {
enum : uint8_t { kIndex, kFlatIndex, kName };
}
namespace one_hot {
enum : uint8_t { kIndex, kValues };
}
namespace ctr_feature {
enum : uint8_t { kCtr, kBorders };
}
namespace ctr {
enum : uint8_t { kBase, kTargetBorder, kPriorNumerator, kPriorDenominator, kShift, kScale };
}
namespace ctr_base {
enum : uint8_t { kCombination, kType, kTargetClassifier };
}
namespace combination {
enum : uint8_t { kCategories, kNumberTests, kCategoryTests };
}
namespace ctr_table {
enum : uint8_t { kBase, kBuckets, kCounts, kDenominator, kClasses };
}
namespace key_value {
enum : uint8_t { kKey, kValue };
}

constexpr std::string_view kSignature = "CBM1";
constexpr std::string_view kCtrTypes[] = {
    "Borders", "Buckets",    "BinarizedTargetMeanValue", "FloatTargetMeanValue",
    "Counter", "FeatureFreq"};

template <class T>
struct KeyTest {
  int32_t feature;
  T value;
};

// How far on each child of a node is. At 0, that child is the leaf that the node itself names.
struct ChildSteps {
  uint16_t left;
  uint16_t right;
};

// CatBoost writes a length in 32 bits or, after all ones, in 64.
uint64_t take_size(ByteReader& in) {
  const auto size = in.take<uint32_t>();
  return size == UINT32_MAX ? in.take<uint64_t>() : size;
}

std::string_view ctr_type(const FlatTable& base) {
  const auto type = base.number<uint8_t>(ctr_base::kType);
  if (type >= std::size(kCtrTypes))
    fail(ErrorCode::Unsupported, "CTRs of the type numbered {} are not supported", type);
  return kCtrTypes[type];
}

// The same for a CTR and for the table that it reads.
std::string ctr_identifier(const FlatTable& base) {
  std::string text =
      fmt::format("{} {}", ctr_type(base), base.number<int32_t>(ctr_base::kTargetClassifier));
  const FlatTable parts = base.table(ctr_base::kCombination);
  for (const int32_t feature : parts.list<int32_t>(combination::kCategories))
    text += fmt::format(" {}", feature);
  for (const auto [feature, border] : parts.list<KeyTest<float>>(combination::kNumberTests))
    text += fmt::format(" {}>{}", feature, border);
  for (const auto [feature, hash] : parts.list<KeyTest<int32_t>>(combination::kCategoryTests))
    text += fmt::format(" {}={}", feature, hash);
  return text;
}

class CbmRewriter {
 public:
  CbmRewriter(const FlatTable& model, UbjsonWriter& out)
      : model_(model),
        out_(out),
        width_(model.number<int32_t>(trees::kWidth)),
        splits_(model.list<int32_t>(trees::kSplits)),
        values_(model.list<double>(trees::kLeafValues)),
        weights_(model.list<double>(trees::kLeafWeights)),
        steps_(model.list<ChildSteps>(trees::kSteps)),
        leaf_of_node_(model.list<uint32_t>(trees::kLeafOfNode)) {
    check_model(width_ > 0, "the leaves have {} values", width_);
  }

  void write_features() {
    for (const auto& [field, key] : {std::pair(trees::kTexts, "text_features"),
                                     std::pair(trees::kEmbeddings, "embedding_features")}) {
      if (!model_.tables(field).empty()) out_.list(key, [&] { out_.object("", [] {}); });
    }
    for_each(trees::kNumbers, "float_features", [&](const FlatTable& feature) {
      out_.number("feature_index", feature.number<int32_t>(number::kIndex, -1));
      out_.number("flat_feature_index", feature.number<int32_t>(number::kFlatIndex, -1));
      out_.text("feature_id", feature.bytes(number::kName));
      out_.numbers("borders", feature.list<float>(number::kBorders));
      out_.number("has_nans", int32_t{feature.number<uint8_t>(number::kHasNans)});
      if (feature.number<uint8_t>(number::kNanTreatment) == 2)
        out_.text("nan_value_treatment", "AsTrue");
    });
    // The tests are numbered in the order of this list, which is that of the features.
    const std::vector<FlatTable> one_hots = model_.tables(trees::kOneHots);
    auto next = one_hots.begin();
    for_each(trees::kCategories, "categorical_features", [&](const FlatTable& feature) {
      const auto index = feature.number<int32_t>(category::kIndex, -1);
      out_.number("feature_index", index);
      out_.number("flat_feature_index", feature.number<int32_t>(category::kFlatIndex, -1));
      out_.text("feature_id", feature.bytes(category::kName));
      if (next != one_hots.end() && next->number<int32_t>(one_hot::kIndex, -1) == index)
        out_.numbers("values", next++->list<int32_t>(one_hot::kValues));
    });
    check_model(next == one_hots.end(), "the one-hot features are not in order");
    for_each(trees::kCtrs, "ctrs", [&](const FlatTable& feature) { write_ctr(feature); });
  }

  void write_trees() {
    const auto sizes = model_.list<int32_t>(trees::kSizes);
    const auto starts = model_.list<int32_t>(trees::kStarts);
    check_model(sizes.size() == starts.size(), "the trees' sizes and starts differ in number");
    out_.list(steps_.empty() ? "oblivious_trees" : "trees", [&] {
      for (size_t i = 0; i < sizes.size(); ++i) {
        if (steps_.empty())
          out_.object("", [&] { write_oblivious_tree(starts[i], sizes[i]); });
        else
          out_.object("", [&] { write_node(starts[i], 0); });
      }
    });
  }

  void write_scale_and_bias() {
    std::vector<double> biases = model_.list<double>(trees::kBiases);
    if (biases.empty()) biases = {model_.number<double>(trees::kBias)};
    out_.number("", model_.number<double>(trees::kScale, 1));
    out_.numbers("", biases);
  }

 private:
  template <class T>
  static std::vector<T> part_of(const std::vector<T>& all, int64_t first, int64_t count) {
    check_model(first >= 0 && count >= 0 && first + count <= std::ssize(all),
                "a tree reaches past the splits or the leaves that the file has");
    return {all.begin() + first, all.begin() + first + count};
  }

  void for_each(int field, std::string_view key, FunctionRef<void(const FlatTable&)> write) {
    out_.list(key, [&] {
      for (const FlatTable& item : model_.tables(field)) out_.object("", [&] { write(item); });
    });
  }

  void write_ctr(const FlatTable& feature) {
    const FlatTable own = feature.table(ctr_feature::kCtr);
    const FlatTable base = own.table(ctr::kBase);
    out_.text("identifier", ctr_identifier(base));
    out_.text("ctr_type", ctr_type(base));
    out_.number("target_border_idx", own.number<int32_t>(ctr::kTargetBorder));
    out_.number("prior_numerator", own.number<float>(ctr::kPriorNumerator));
    out_.number("prior_denomerator", own.number<float>(ctr::kPriorDenominator, 1));
    out_.number("shift", own.number<float>(ctr::kShift));
    out_.number("scale", own.number<float>(ctr::kScale, 1));
    out_.numbers("borders", feature.list<float>(ctr_feature::kBorders));
    const FlatTable parts = base.table(ctr_base::kCombination);
    const auto element = [&](std::string_view kind, std::string_view index_key, int32_t index,
                             std::string_view value_key, auto value) {
      out_.object("", [&] {
        out_.text("combination_element", kind);
        out_.number(index_key, index);
        out_.number(value_key, value);
      });
    };
    out_.list("elements", [&] {
      for (const int32_t index : parts.list<int32_t>(combination::kCategories))
        element("cat_feature_value", "cat_feature_index", index, "value", 0);
      for (const auto [index, border] : parts.list<KeyTest<float>>(combination::kNumberTests))
        element("float_feature", "float_feature_index", index, "border", border);
      for (const auto [index, hash] : parts.list<KeyTest<int32_t>>(combination::kCategoryTests))
        element("cat_feature_exact_value", "cat_feature_index", index, "value", hash);
    });
  }

  void write_oblivious_tree(int32_t start, int32_t depth) {
    check_model(depth >= 0 && depth <= 30, "a tree is {} deep", depth);
    const int64_t leaves = int64_t{1} << depth;
    out_.list("splits", [&] {
      for (const int32_t split : part_of(splits_, start, depth))
        out_.object("", [&] { out_.number("split_index", split); });
    });
    out_.numbers("leaf_values", part_of(values_, next_leaf_ * width_, leaves * width_));
    if (!weights_.empty()) out_.numbers("leaf_weights", part_of(weights_, next_leaf_, leaves));
    next_leaf_ += leaves;
  }

  void write_leaf(int64_t node) {
    const int64_t first = part_of(leaf_of_node_, node, 1)[0];
    out_.numbers("value", part_of(values_, first, width_));
    if (!weights_.empty()) out_.number("weight", part_of(weights_, first / width_, 1)[0]);
  }

  void write_node(int64_t node, int depth) {
    check_model(depth < Document::kMaxDepth - 8, "a tree is more than {} deep", depth);
    const ChildSteps steps = part_of(steps_, node, 1)[0];
    if (steps.left == 0 && steps.right == 0) return write_leaf(node);
    out_.object("split", [&] { out_.number("split_index", part_of(splits_, node, 1)[0]); });
    const auto write_child = [&](std::string_view key, int64_t step) {
      out_.object(key, [&] { step == 0 ? write_leaf(node) : write_node(node + step, depth + 1); });
    };
    write_child("left", steps.left);
    write_child("right", steps.right);
  }

  const FlatTable& model_;
  UbjsonWriter& out_;
  int64_t width_;
  std::vector<int32_t> splits_;
  std::vector<double> values_;
  std::vector<double> weights_;
  std::vector<ChildSteps> steps_;
  std::vector<uint32_t> leaf_of_node_;
  int64_t next_leaf_ = 0;
};

// A hash table of 12-byte buckets leads from each key to its counts.
void write_ctr_table(const FlatTable& table, UbjsonWriter& out) {
  constexpr int64_t kEmptyBucket = -1;
  const std::string_view type = ctr_type(table.table(ctr_table::kBase));
  const bool is_mean = type.ends_with("MeanValue");  // A float32 sum and then a count.
  const int64_t width = is_mean ? 2
                        : type == "Counter" || type == "FeatureFreq"
                            ? 1
                            : table.number<int32_t>(ctr_table::kClasses);
  const std::string_view blob = table.bytes(ctr_table::kCounts);
  check_model(width > 0 && width <= std::ssize(blob), "a table of CTRs has {} classes", width);
  std::vector<int64_t> keys;
  std::vector<double> counts;
  for (ByteReader buckets(table.bytes(ctr_table::kBuckets)); !buckets.at_end();) {
    const auto key = buckets.take<int64_t>();
    const auto index = buckets.take<uint32_t>();
    if (key == kEmptyBucket) continue;
    keys.push_back(key);
    check_model(counts.size() < blob.size() / sizeof(int32_t), "a table of CTRs has too many keys");
    ByteReader record(blob);
    record.take_bytes(index, width * sizeof(int32_t));
    for (int64_t i = 0; i < width; ++i) {
      if (is_mean && i == 0)
        counts.push_back(record.take<float>());
      else
        counts.push_back(record.take<int32_t>());
    }
  }
  out.numbers("keys", keys);
  out.numbers("counts", counts);
  out.number("hash_stride", width + 1);
  out.number("counter_denominator", table.number<int32_t>(ctr_table::kDenominator));
}

// The entries that the importer reads are JSON already.
std::string info_as_json(const FlatTable& file) {
  std::map<std::string_view, std::string_view> entries;
  for (const FlatTable& entry : file.tables(core::kInfo))
    entries[entry.bytes(key_value::kKey).substr(0, 20)] = entry.bytes(key_value::kValue);
  std::vector<std::string> members;
  for (const std::string_view key : {"params", "class_params", "loss_function"}) {
    if (!entries[key].empty()) members.push_back(fmt::format("\"{}\":{}", key, entries[key]));
  }
  return "{" + join(members) + "}";
}

}  // namespace

bool is_cbm(std::string_view bytes) { return bytes.starts_with(kSignature); }

Graph import_cbm(std::string_view bytes) {
  ByteReader in(bytes.substr(kSignature.size()));
  const FlatTable file(in.take_bytes(take_size(in)));
  const std::string_view version = file.bytes(core::kVersion);
  if (version != "FlabuffersModel_v1")  // As CatBoost spells it.
    fail(ErrorCode::Unsupported, "CatBoost's format {} is not supported", excerpt(version));

  const FlatTable model = file.table(core::kTrees);
  UbjsonWriter out(bytes.size());
  CbmRewriter rewriter(model, out);
  out.object("features_info", [&] { rewriter.write_features(); });
  rewriter.write_trees();
  out.list("scale_and_bias", [&] { rewriter.write_scale_and_bias(); });
  // The tables of CTRs are the first of the parts that follow.
  out.object("ctr_data", [&] {
    for (uint64_t left = model.tables(trees::kCtrs).empty() ? 0 : take_size(in); left > 0; --left) {
      const FlatTable table(in.take_bytes(take_size(in)));
      out.object(ctr_identifier(table.table(ctr_table::kBase)),
                 [&] { write_ctr_table(table, out); });
    }
  });
  const std::string document = std::move(out).finish();
  const std::string info = info_as_json(file);
  return import_catboost(Document::from_ubjson(document).root(),
                         at_place("model_info", [&] { return Document::from_json(info); }).root());
}

}  // namespace tael
