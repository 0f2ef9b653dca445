// Attention is spelled in many ways. Each must become the same operator, with the results of the
// graph as it was written.

#include "ops/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include <gtest/gtest.h>

#include "backends/reference/reference_backend.h"
#include "compiler/passes.h"
#include "compiler/row_layout.h"
#include "compiler/token_packing.h"
#include "engine/runner.h"
#include "ops/map.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/range.h"
#include "ops/reduce.h"
#include "support/graph_case.h"

namespace tael::test {
namespace {

constexpr int64_t kLength = 7;
constexpr int64_t kHeads = 4;
constexpr int64_t kHeadWidth = 3;
constexpr double kLowest = std::numeric_limits<float>::lowest();
constexpr double kNever = -std::numeric_limits<double>::infinity();
constexpr int64_t kAny = Band::kUnbounded;

// The parts from which a test spells its attention.
struct Speller : CaseBuilder {
  explicit Speller(bool fixed)
      : length(fixed ? Dim(kLength) : symbol("length", kLength)),
        x(input(DType::F32, {length, 5})),
        seen(add_reshape(graph, input(padding_masks(random, kLength), {length}),
                         {batch(), 1, 1, length})) {}

  ValueId heads(int64_t count = kHeads, int64_t width = kHeadWidth) {
    return add_transpose(
        graph, add_reshape(graph, dense(x, count * width), {batch(), length, count, width}),
        {0, 2, 1, 3});
  }
  ValueId swapped(ValueId matrices) { return add_transpose(graph, matrices, {0, 1, 3, 2}); }
  ValueId products() {
    const ValueId queries = heads();
    return add_matmul(graph, queries, swapped(heads()));
  }

  // A function of the query's and the key's positions, as [length, length].
  ValueId by_positions(FunctionRef<Expr(Expr, Expr)> formula) {
    const ValueId keys = add_range(graph, 0, length);
    return add_map(graph, add_reshape(graph, keys, {length, 1}), keys, formula);
  }
  ValueId earlier() {
    return by_positions([](Expr query, Expr key) { return key <= query; });
  }
  ValueId near(double reach) {
    return by_positions([&](Expr query, Expr key) { return abs(query - key) < reach + 1; });
  }
  // The corner of a larger constant, as a model keeps it in a buffer.
  ValueId corner(ValueId table) {
    const int rank = graph.type(table).rank();
    return add_slice(graph, add_slice(graph, table, rank - 2, 0, length), rank - 1, 0, length);
  }
  ValueId triangle() {
    std::vector<float> ones(100);
    for (int at = 0; at < 100; ++at) ones[at] = at % 10 <= at / 10 ? 1 : 0;
    return add_cast(graph, corner(graph.add_constant(Tensor::of<float>({10, 10}, ones))),
                    DType::Bool);
  }

  ValueId both(ValueId a, ValueId b) {
    return add_map(graph, a, b, [](Expr p, Expr q) { return p & q; });
  }
  ValueId plus(ValueId a, ValueId b) {
    return add_map(graph, a, b, [](Expr p, Expr q) { return p + q; });
  }
  ValueId filled(ValueId scores, ValueId keep, double fill) {
    return add_map(graph, keep, scores, [&](Expr k, Expr s) { return select(k, s, s.like(fill)); });
  }
  ValueId as_bias(ValueId keep, double low) {
    return filled(graph.add_constant(Tensor(DType::F32, {})), keep, low);
  }
  ValueId without_nan(ValueId weights) {
    return add_map(graph, add_map(graph, weights, [](Expr w) { return is_nan(w); }), weights,
                   [](Expr lost, Expr w) { return select(lost, w.like(0), w); });
  }

  Dim length;
  ValueId x;
  ValueId seen;
};

Tensor attended(const CaseBuilder& c) {
  std::vector<TensorView> inputs(c.samples.size());
  std::ranges::transform(c.samples, inputs.begin(), &Tensor::view);
  return Tensor::copy_of(
      Runner(std::make_shared<Engine>(c.graph, *make_reference_backend())).run(inputs).outputs[0]);
}

// "key bias, band 2 0, score bias, all keys", or "unfused". Checks the results on the way.
std::string recognised(Speller& s, ValueId result, double tolerance = 1e-5) {
  s.output(result);
  const Tensor before = attended(s);
  canonicalize(s.graph);
  const Tensor after = attended(s);
  EXPECT_TRUE(find_row_layout(s.graph).has_value());
  const auto agree = [&](float a, float b) {
    return std::abs(a - b) <= tolerance || (std::isnan(a) && std::isnan(b));
  };
  EXPECT_TRUE(std::ranges::equal(before.values<float>(), after.values<float>(), agree));

  const auto node = std::ranges::find(s.graph.nodes, "Attention", &Node::op);
  if (node == s.graph.nodes.end()) return "unfused";
  const AttentionInputs inputs = attention_inputs(*node);
  const AttentionShape shape = attention_shape(*node);
  std::string text = fmt::format("{} heads", shape.heads);
  if (shape.group > 1) text += fmt::format(" in groups of {}", shape.group);
  if (inputs.bias) text += ", key bias";
  if (shape.band.before == kAny && shape.band.after == 0)
    text += ", causal";
  else if (shape.band.is_bounded())
    text += fmt::format(", band {} {}", shape.band.before, shape.band.after);
  if (inputs.score_bias) text += ", score bias";
  if (shape.keyless == Keyless::AllKeys) text += ", all keys";
  if (shape.keyless == Keyless::AllKeysWithoutNan) text += ", no NaN";
  return text;
}

struct MaskSpelling {
  std::string expected;
  std::function<ValueId(Speller&, ValueId products)> scores;
  bool drops_nan = false;
  double tolerance = 1e-5;
};

TEST(Attention, IsRecognisedHoweverItsMaskIsSpelled) {
  using S = Speller&;
  const MaskSpelling spellings[] = {
      {"", [](S, ValueId p) { return p; }},
      {", key bias, all keys",
       [](S s, ValueId p) { return s.plus(p, s.as_bias(s.seen, kLowest)); }},
      {", key bias, all keys", [](S s, ValueId p) { return s.plus(p, s.as_bias(s.seen, kNever)); }},
      {", key bias", [](S s, ValueId p) { return s.filled(p, s.seen, kNever); }, true},
      {", key bias, no NaN", [](S s, ValueId p) { return s.filled(p, s.seen, kLowest); }, true},
      {", key bias, all keys", [](S s, ValueId p) { return s.filled(p, s.seen, -1e4); }},
      // Beside -10000, a float holds a score to a thousandth.
      {", key bias, all keys", [](S s, ValueId p) { return s.plus(s.as_bias(s.seen, -1e4), p); },
       false, 2e-3},
      {", key bias, all keys",
       [](S s, ValueId p) {
         const ValueId always = s.by_positions([](Expr query, Expr) { return query > -1; });
         return s.plus(p, s.as_bias(s.both(always, s.seen), kLowest));
       }},
      {", key bias, all keys",
       [](S s, ValueId p) {
         const ValueId counts = s.input(DType::I64, {1, 1, 1}, kLength);
         const ValueId real = add_map(s.graph, add_range(s.graph, 0, s.length), counts,
                                      [](Expr key, Expr count) { return key < count; });
         return s.filled(p, real, -1e9);
       }},
      {", causal", [](S s, ValueId p) { return s.filled(p, s.earlier(), kNever); }},
      {", causal", [](S s, ValueId p) { return s.filled(p, s.triangle(), -1e4); }},
      {", band 2 2", [](S s, ValueId p) { return s.plus(p, s.as_bias(s.near(2), kLowest)); }},
      {", band 1 0",
       [](S s, ValueId p) {
         return s.filled(s.filled(p, s.near(1), kNever), s.triangle(), kNever);
       }},
      {", key bias, causal, all keys",
       [](S s, ValueId p) { return s.plus(p, s.as_bias(s.both(s.earlier(), s.seen), kLowest)); }},
      {", key bias, causal, all keys",
       [](S s, ValueId p) {
         return s.plus(p, s.plus(s.as_bias(s.triangle(), kLowest), s.as_bias(s.seen, kLowest)));
       }},
      {", key bias, causal, all keys",
       [](S s, ValueId p) {
         return s.filled(s.plus(p, s.as_bias(s.seen, kLowest)), s.earlier(), kNever);
       }},
      {", key bias, band 1 1, all keys",
       [](S s, ValueId p) { return s.filled(s.filled(p, s.seen, -1e9), s.near(1), -1e9); }},
      {", key bias, score bias, all keys",
       [](S s, ValueId p) {
         return s.plus(p, s.plus(s.corner(s.weights({kHeads, 9, 9})), s.as_bias(s.seen, kLowest)));
       }},
      {", causal, score bias",
       [](S s, ValueId p) {
         const ValueId slope =
             s.by_positions([](Expr q, Expr k) { return cast(k - q, DType::F32); });
         return s.filled(s.plus(p, slope), s.earlier(), kNever);
       }},
      {", key bias, all keys",
       [](S s, ValueId p) {
         const ValueId sum = s.plus(p, s.as_bias(s.seen, -1e35));
         const ValueId half = add_map(s.graph, sum, [](Expr score) { return score / 2; });
         return add_map(s.graph, half, add_reduce(s.graph, half, Reduction::Max, 3),
                        [](Expr score, Expr most) { return score - most; });
       }},

      {", key bias, causal, all keys",
       [](S s, ValueId p) {
         const ValueId mask = s.plus(s.as_bias(s.earlier(), kLowest), s.as_bias(s.seen, kLowest));
         return add_map(s.graph, s.plus(p, mask),
                        [](Expr x) { return maximum(x, x.like(kLowest)); });
       }},

      {", key bias, score bias, all keys",
       [](S s, ValueId p) {
         return s.plus(p, s.filled(s.corner(s.weights({kHeads, 9, 9})), s.seen, kLowest));
       }},

      // Masks that are no band around the query, or that depend on both tokens.
      {", score bias",
       [](S s, ValueId p) {
         return s.filled(p, s.by_positions([](Expr q, Expr k) { return k < q; }), kLowest);
       }},
      {", score bias, no NaN",
       [](S s, ValueId p) {
         return s.filled(p, s.by_positions([](Expr q, Expr k) { return k + k < q; }), kNever);
       },
       true},
      {", score bias",
       [](S s, ValueId p) { return s.filled(p, s.both(s.seen, s.swapped(s.seen)), kLowest); }},
      {", score bias",
       [](S s, ValueId p) {
         const ValueId given = s.input(DType::Bool, {1, s.length, s.length});
         return s.plus(s.plus(p, s.as_bias(given, kLowest)), s.as_bias(s.seen, kLowest));
       }},
      {", score bias",
       [](S s, ValueId p) {
         const ValueId window = s.filled(p, s.near(1), kLowest);
         return s.plus(window, s.as_bias(s.both(s.earlier(), s.seen), kLowest));
       }},

      // A fill that leaves the key some weight, and two that leave a keyless query uneven ones.
      {"unfused", [](S s, ValueId p) { return s.filled(p, s.seen, -5); }},
      {"unfused",
       [](S s, ValueId p) { return s.filled(s.filled(p, s.seen, -1e9), s.earlier(), -1e4); }},
  };
  for (const bool fixed : {false, true}) {
    for (const MaskSpelling& spelling : spellings) {
      SCOPED_TRACE(fmt::format("spelling {}, fixed {}", &spelling - spellings, fixed));
      Speller s(fixed);
      ValueId weights = add_softmax(s.graph, spelling.scores(s, s.products()));
      if (spelling.drops_nan) weights = s.without_nan(weights);
      EXPECT_EQ(recognised(s, add_matmul(s.graph, weights, s.heads()), spelling.tolerance),
                (spelling.expected == "unfused" ? "" : "4 heads") + spelling.expected);
    }
  }
}

TEST(Attention, IsRecognisedHoweverItsHeadsAreLaidOut) {
  using S = Speller&;
  const auto mix = [](S s, ValueId scores, ValueId values) {
    return add_matmul(s.graph, add_softmax(s.graph, scores), values);
  };
  const auto shared = [](S s) {
    const ValueId two = add_reshape(s.graph, s.heads(2), {s.batch(), 2, 1, s.length, kHeadWidth});
    return add_reshape(s.graph, add_expand(s.graph, two, {s.batch(), 2, 2, s.length, kHeadWidth}),
                       {s.batch(), kHeads, s.length, kHeadWidth});
  };
  // Each head's columns are sliced off and stacked in front of the rows.
  const auto stacked = [](S s) {
    const ValueId all = s.dense(s.x, kHeads * kHeadWidth);
    std::vector<ValueId> parts(kHeads);
    for (int64_t head = 0; head < kHeads; ++head)
      parts[head] = add_slice(s.graph, all, 2, head * kHeadWidth, kHeadWidth);
    for (ValueId& part : parts)
      part = add_reshape(s.graph, part, {1, s.batch(), s.length, kHeadWidth});
    return add_concat(s.graph, parts, 0);
  };
  const std::pair<std::string, std::function<ValueId(S)>> layouts[] = {
      {"4 heads in groups of 2",
       [&](S s) {
         return mix(s, add_matmul(s.graph, s.heads(), s.swapped(shared(s))), shared(s));
       }},
      {"4 heads in groups of 4",
       [&](S s) {
         return mix(s, add_matmul(s.graph, s.heads(), s.swapped(s.heads(1))), s.heads(1));
       }},
      {"4 heads", [&](S s) { return mix(s, s.products(), shared(s)); }},
      {"4 heads", [&](S s) { return mix(s, s.products(), s.heads(kHeads, 5)); }},
      {"4 heads", [&](S s) { return mix(s, s.products(), s.heads(kHeads, 2)); }},
      {"4 heads, causal",
       [&](S s) {
         return mix(s, s.filled(s.swapped(s.products()), s.earlier(), kNever), s.heads());
       }},
      {"4 heads, key bias, all keys",
       [&](S s) {
         const ValueId two = add_slice(s.graph, s.heads(), 2, 0, 2);
         const ValueId products = add_matmul(s.graph, two, s.swapped(s.heads()));
         return mix(s, s.filled(products, s.seen, kLowest), s.heads());
       }},
      {"4 heads, key bias, all keys",
       [&](S s) {
         const auto merged = [&](ValueId heads) {
           const Dims dims = s.graph.type(heads).dims;
           return add_reshape(s.graph, heads, {s.batch() * kHeads, dims[2], dims[3]});
         };
         const ValueId keep = merged(add_expand(s.graph, s.seen, {s.batch(), kHeads, 1, s.length}));
         const ValueId products =
             add_matmul(s.graph, merged(s.heads()), merged(s.swapped(s.heads())));
         const ValueId mixed = mix(s, s.filled(products, keep, kLowest), merged(s.heads()));
         return add_reshape(s.graph, mixed, {s.batch(), kHeads, s.length, kHeadWidth});
       }},
      {"4 heads",
       [&](S s) {
         const ValueId mixed =
             mix(s, add_matmul(s.graph, stacked(s), s.swapped(stacked(s))), stacked(s));
         std::vector<ValueId> parts(kHeads);
         for (int64_t head = 0; head < kHeads; ++head)
           parts[head] = add_slice(s.graph, mixed, 0, head, 1);
         return add_reshape(s.graph, add_concat(s.graph, parts, 3),
                            {s.batch(), s.length, kHeads * kHeadWidth});
       }},
      {"4 heads",
       [&](S s) {
         const ValueId all = s.heads(kHeads, 3 * kHeadWidth);
         const auto part = [&](int index) {
           return add_slice(s.graph, all, 3, index * kHeadWidth, kHeadWidth);
         };
         return mix(s, add_matmul(s.graph, part(0), s.swapped(part(1))), part(2));
       }},
  };
  for (const bool fixed : {false, true}) {
    for (const auto& layout : layouts) {
      SCOPED_TRACE(fmt::format("layout {}, fixed {}", &layout - layouts, fixed));
      Speller s(fixed);
      EXPECT_EQ(recognised(s, layout.second(s)), layout.first);
    }
  }
}

TEST(Attention, RunsADecoderOnItsRealTokensAndItsLastLayerOnOne) {
  for (const char* name : {"decoder_of_picked_token", "decoder_of_last_token"}) {
    const GraphCase& source = find_case(graph_cases(), name);
    CaseBuilder c = source.build();
    const auto agree = [](float a, float b) { return std::abs(a - b) < 2e-5; };
    const Tensor before = attended(source.build(false));
    const Tensor after = attended(c);
    EXPECT_TRUE(std::ranges::equal(before.values<float>(), after.values<float>(), agree)) << name;

    const std::optional<TokenSymbol> tokens = pack_tokens(c.graph);
    ASSERT_TRUE(tokens.has_value()) << name;
    for (const Node& node : c.graph.nodes) {
      const Dim elements = product(c.graph.type(node.outputs[0]).dims);
      EXPECT_FALSE(node.op == "Linear" && elements.mentions(1)) << name;  // The padded length.
      EXPECT_NE(node.op, "Transpose") << name;
    }
    const Node& last =
        *std::ranges::find(c.graph.nodes.rbegin(), c.graph.nodes.rend(), "Linear", &Node::op);
    EXPECT_FALSE(product(c.graph.type(last.outputs[0]).dims).mentions(tokens->index)) << name;
  }
}

}  // namespace
}  // namespace tael::test
