// The format in which XGBoost wrote its structures as they lay in memory. It was the default up to
// 2.0, and 3.1 dropped it. It has no names of features, no categories and no vector leaves.

#include <algorithm>

#include "import/document/byte_reader.h"
#include "import/document/ubjson_writer.h"
#include "import/xgboost/xgboost.h"

namespace tael {
namespace {

std::string_view without_signature(std::string_view bytes) {
  return bytes.substr(bytes.starts_with("binf") ? 4 : 0);
}

struct OldHeader {
  float base_score;
  uint32_t features;
  int32_t classes;
  int32_t has_attributes;
  int32_t has_metrics;
  int32_t major_version;  // 0 before 1.0.
  int32_t minor_version;
  uint32_t targets;
  std::array<int32_t, 26> unused;
};

struct OldForestHeader {
  int32_t trees;
  int32_t parallel_trees;  // From 1.6.
  std::array<int32_t, 38> unused;
};

struct OldTreeHeader {
  int32_t roots;
  int32_t nodes;
  std::array<int32_t, 3> unused;
  int32_t leaf_vector_size;
  std::array<int32_t, 31> reserved;
};

struct OldNode {
  int32_t parent;
  int32_t left;
  int32_t right;
  uint32_t feature;  // Its highest bit sends missing values left.
  float condition;
};

struct OldNodeStatistics {
  float gain;
  float cover;
  float weight;
  int32_t leaf_children;
};

constexpr size_t kLinearHeaderBytes = 136;

void rewrite_tree(ByteReader& in, const OldHeader& header, UbjsonWriter& out) {
  const auto tree = in.take<OldTreeHeader>();
  if (tree.roots != 1)
    fail(ErrorCode::Unsupported, "a tree with {} roots is not supported", tree.roots);
  const auto nodes = in.take<OldNode>(tree.nodes);
  const auto statistics = in.take<OldNodeStatistics>(tree.nodes);
  if (tree.leaf_vector_size != 0 && header.major_version < 2) in.take_list<float>();  // Never used.
  const auto column = [&](std::string_view key, const auto& records, auto part) {
    std::vector<std::decay_t<std::invoke_result_t<decltype(part), decltype(records[0])>>> values;
    std::ranges::transform(records, std::back_inserter(values), part);
    out.numbers(key, values);
  };
  out.object("tree_param", [] {});
  column("left_children", nodes, &OldNode::left);
  column("right_children", nodes, &OldNode::right);
  column("split_indices", nodes,
         [](const OldNode& node) { return static_cast<int32_t>(node.feature & INT32_MAX); });
  column("default_left", nodes,
         [](const OldNode& node) { return static_cast<int32_t>(node.feature >> 31); });
  column("split_conditions", nodes, &OldNode::condition);
  column("sum_hessian", statistics, &OldNodeStatistics::cover);
}

void rewrite_booster(ByteReader& in, const OldHeader& header, std::string_view name,
                     UbjsonWriter& out) {
  if (name == "gblinear") {
    in.take_bytes(kLinearHeaderBytes);
    return out.numbers("weights", in.take_list<float>());
  }
  const auto forest = in.take<OldForestHeader>();
  out.object("gbtree_model_param", [&] {
    if (std::pair(header.major_version, header.minor_version) >= std::pair(1, 6))
      out.number("num_parallel_tree", forest.parallel_trees);
  });
  out.list("trees", [&] {
    for (int32_t i = 0; i < forest.trees; ++i)
      out.object("", [&] { rewrite_tree(in, header, out); });
  });
  out.numbers("tree_info", in.take<int32_t>(forest.trees));
  if (name == "dart" && forest.trees > 0) out.numbers("weight_drop", in.take_list<float>());
}

void rewrite_learner(ByteReader& in, const OldHeader& header, UbjsonWriter& out) {
  const std::string_view objective = in.take_text();
  const std::string_view booster = in.take_text();
  if (objective == "binary:logitraw" && header.major_version == 1 && header.minor_version == 3) {
    fail(ErrorCode::Unsupported,
         "binary:logitraw changed its starting margin in XGBoost 1.3.1, and this file says only "
         "1.3. Load it in the version that wrote it, and save it as JSON");
  }
  out.object("objective", [&] { out.text("name", objective); });
  out.object("learner_model_param", [&] {
    out.text("base_score", fmt::format("{}", header.base_score));
    out.number("num_feature", int64_t{header.features});
    out.number("num_class", header.classes);
    out.number("num_target", int64_t{header.targets});
  });
  out.object("gradient_booster", [&] {
    out.text("name", booster);
    out.object("model", [&] { rewrite_booster(in, header, booster, out); });
  });
  out.object("attributes", [&] {
    for (auto left = header.has_attributes != 0 ? in.take<uint64_t>() : 0; left > 0; --left) {
      const std::string_view key = in.take_text();
      out.text(key, in.take_text());
    }
  });
}

}  // namespace

// There may be no signature, but the booster's name follows the header and the objective's name.
bool is_old_xgboost(std::string_view bytes) {
  constexpr size_t kLongestNames = 128;
  bytes = without_signature(bytes);
  if (bytes.size() < sizeof(OldHeader) + kLongestNames) return false;
  ByteReader in(bytes.substr(sizeof(OldHeader)));
  const auto length = in.take<uint64_t>();
  if (length > kLongestNames / 2) return false;
  in.take_bytes(length);
  const auto booster_length = in.take<uint64_t>();
  const std::string_view booster = in.take_bytes(std::min<uint64_t>(booster_length, 16));
  return booster == "gbtree" || booster == "dart" || booster == "gblinear";
}

Graph import_old_xgboost(std::string_view bytes, const ImportOptions& options) {
  ByteReader in(without_signature(bytes));
  const auto header = in.take<OldHeader>();
  UbjsonWriter out(bytes.size());
  out.numbers("version", std::vector{header.major_version, header.minor_version, 0});
  out.object("learner", [&] { rewrite_learner(in, header, out); });
  const std::string document = std::move(out).finish();
  Graph graph = import_xgboost(Document::from_ubjson(document).root(), options);
  std::ranges::find(graph.facts, "version", &Fact::name)->text =
      (header.major_version == 0
           ? "before 1.0"
           : fmt::format("{}.{}", header.major_version, header.minor_version)) +
      ", in the old binary format";
  return graph;
}

}  // namespace tael
