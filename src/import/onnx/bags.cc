#include "import/onnx/bags.h"

#include <algorithm>
#include <limits>

#include "import/onnx/body_pattern.h"
#include "import/onnx/constants.h"
#include "import/onnx/indexing.h"
#include "ops/gather.h"
#include "ops/map.h"

namespace tael::onnx {
namespace {

// Bag b pools the table's rows for the ids from starts[b] up to ends[b]. An empty one gives zeros.
struct Bags {
  Operand table;
  Operand ids;
  std::optional<Operand> weights;  // One for each id.
  std::optional<Operand> padding;  // An id that does not count.
  Operand starts;
  Operand ends;
  Reduction reduction;
};

constexpr std::pair<Reduction, std::string_view> kPoolings[] = {
    {Reduction::Sum, "ReduceSum"}, {Reduction::Mean, "ReduceMean"}, {Reduction::Max, "ReduceMax"}};

std::optional<Operand> captured(const Captures& found, std::string_view name) {
  const auto entry = found.find(name);
  return entry == found.end() ? std::nullopt : std::optional(entry->second);
}

std::optional<Dim> known_count(Operand x) {
  const std::optional<Dims> known = x.builder().symbolic().elements(x.id());
  return known && known->size() == 1 ? std::optional(known->front()) : std::nullopt;
}

std::optional<Bags> traced_bags(const Layer& loop) {
  if (!loop.optional_input(0) || !match_body(loop, 0, "1")) return std::nullopt;
  const std::optional<Dim> count = known_count(loop.input(0));
  const std::string bounds = "Gather($starts,%0),Gather($ends,%0),0";
  const std::string plain = fmt::format("Gather($table,Slice($ids,{}))", bounds);
  const std::string weighted = fmt::format("Mul({},Slice($weights,{}))", plain, bounds);
  for (const auto& [reduction, type] : kPoolings) {
    for (const std::string& rows : {plain, weighted}) {
      const auto found = match_body(loop, 1, fmt::format("{}({},0)", type, rows));
      if (!found || !count) continue;
      return Bags{found->at("table"),
                  found->at("ids"),
                  captured(*found, "weights"),
                  std::nullopt,
                  slice(found->at("starts"), 0, 0, *count),
                  slice(found->at("ends"), 0, 0, *count),
                  reduction};
    }
  }
  return std::nullopt;
}

// The patterns of what torch.export's loop appends for the bag whose number is `turn`. The first
// has no id for padding. The others have an inner loop that lists the positions which count, and
// whose two carried values come in either order.
std::vector<std::string> exported_patterns(Reduction reduction, std::string_view type,
                                           const std::string& turn) {
  const std::string start = fmt::format("Slice($offsets,{0},Add({0},1))", turn);
  const std::string end = fmt::format("Slice($offsets,Add({0},1),Add({0},2))", turn);
  const std::string rows = fmt::format("Slice($rows,{},{})", start, end);
  const std::string is_last = fmt::format("Equal({},_)", turn);
  std::string pooled = fmt::format("ReduceSum({},0)", rows);
  if (reduction == Reduction::Max)
    pooled = fmt::format("ReduceMax(If({},Slice($rows,{},_),{}),0)", is_last, start, rows);
  if (reduction == Reduction::Mean) {
    pooled =
        fmt::format("If({0},If(Greater(Sub(_,{1}),0),Div({2},Sub(_,{1})),{2}),ReduceMean({3},0))",
                    is_last, start, pooled, rows);
  }
  std::vector<std::string> patterns{fmt::format("If(Equal({},{}),0,{})", start, end, pooled)};

  for (const bool list_first : {true, false}) {
    const auto both = [&](const std::string& list, const std::string& place) {
      return list_first ? list + "," + place : place + "," + list;
    };
    const std::string_view list = list_first ? "^2" : "^3";
    const std::string_view place = list_first ? "^3" : "^2";
    const std::string id = fmt::format("Gather($ids,{})", place);
    const std::string next = fmt::format("Add({},1)", place);
    const std::string longer =
        fmt::format("If(Not(Equal(If(Less({0},0),Add({0},_),{0}),$padding)),Concat({1},{2}),{1})",
                    id, list, place);
    const std::string kept = fmt::format("Loop(_,{},Less({},Gather($offsets,Add({},1))),{})",
                                         both("_", fmt::format("Gather($offsets,{})", turn)), next,
                                         turn, both(longer, next));
    patterns.push_back(
        fmt::format("If(Equal(Size({0}),0),0,{1}(Gather($rows,{0}),0))", kept, type));
  }
  return patterns;
}

// torch.export looks the rows up and weighs them before the loop.
void trace_rows(Operand rows, Bags& bags) {
  Builder& builder = rows.builder();
  if (const std::optional<Node> node = rows.made_by(kMap); node && node->inputs.size() == 2) {
    const auto& terms = node->get<Formula>("formula").terms;
    const Operand factor(builder, node->inputs[1]);
    const bool is_one = factor.constant() && std::ranges::all_of(to_doubles(*factor.constant()),
                                                                 [](double w) { return w == 1; });
    if (terms.size() == 3 && terms[2].op == ScalarOp::Multiply &&
        builder.graph().type(node->inputs[0]).dims == rows.dims() &&
        (is_one || factor.dims() == Dims{rows.dim(0), 1})) {
      if (!is_one) bags.weights = squeeze(factor, {1});
      rows = Operand(builder, node->inputs[0]);
    }
  }
  const std::optional<Node> node = rows.made_by(kGather);
  const bool looked_up =
      node && node->get<int64_t>("axis") == 0 && builder.graph().type(node->inputs[1]).rank() == 1;
  bags.table = looked_up ? Operand(builder, node->inputs[0]) : rows;
  bags.ids = looked_up ? Operand(builder, node->inputs[1]) : builder.range(0, rows.dim(0));
}

// The loop carries a counter and a sequence, in either order. This is the input of the sequence.
size_t sequence_input(const Layer& loop) {
  return loop.any_input(2).stands_for<Sequence>() ? 2 : 3;
}

std::optional<Bags> exported_bags(const Layer& loop) {
  const size_t list = sequence_input(loop);
  const size_t counter = list == 2 ? 3 : 2;
  const std::string turn = fmt::format("%{}", counter);
  const auto counted = match_body(loop, 0, fmt::format("Less(Add({},1),$count)", turn));
  if (!counted || !match_body(loop, counter - 1, fmt::format("Add({},1)", turn)) ||
      loop.optional_input(0))
    return std::nullopt;
  const std::optional<Dim> count = known_count(counted->at("count"));
  const auto* sequence = loop.any_input(list).stands_for<Sequence>();
  if (!count || known_count(loop.input(counter)) != Dim(0) || !sequence || !sequence->items.empty())
    return std::nullopt;
  for (const auto& [reduction, type] : kPoolings) {
    for (const std::string& bag : exported_patterns(reduction, type, turn)) {
      const auto found =
          match_body(loop, list - 1, fmt::format("SequenceInsert(%{},{})", list, bag));
      if (!found) continue;
      const Operand rows = found->at("rows");
      const Operand offsets = found->at("offsets");
      Bags bags{rows,
                rows,
                std::nullopt,
                captured(*found, "padding"),
                slice(offsets, 0, 0, *count),
                slice(offsets, 0, 1, *count),
                reduction};
      trace_rows(rows, bags);
      if (!bags.padding || found->at("ids").id() == bags.ids.id()) return bags;
    }
  }
  return std::nullopt;
}

// As [bags, ids in each], if the bags are the rows of a matrix of ids.
std::optional<Dims> even_bags(const Bags& bags) {
  Builder& builder = bags.ids.builder();
  const std::optional<Ramp> starts = builder.symbolic().ramp(bags.starts.id());
  const std::optional<Ramp> ends = builder.symbolic().ramp(bags.ends.id());
  if (!starts || !ends || starts->offset != 0 || starts->strides != ends->strides)
    return std::nullopt;
  const Dim& size = ends->offset;
  Dim count = bags.starts.dim(0);
  if (size == 0 || (count != 1 && starts->strides[0] != size)) return std::nullopt;
  // A file that was made for a fixed batch lists the offsets of that many rows.
  if (builder.freed_batch && count == *builder.freed_batch && count * size != bags.ids.dim(0))
    count = Dim::symbol(kBatchSymbol);
  return count * size == bags.ids.dim(0) ? std::optional(Dims{count, size}) : std::nullopt;
}

// The rows of the ids, which are laid out as `dims`, along one further axis.
Operand weighted_rows(const Bags& bags, const Dims& dims) {
  const Operand rows = gather(bags.table, reshape(bags.ids, dims), 0);
  return bags.weights ? rows * reshape(*bags.weights, joined(dims, {1})) : rows;
}

Operand is_not_padding(const Bags& bags, const Dims& dims) {
  Builder& builder = bags.ids.builder();
  return map({cast(reshape(bags.ids, dims), DType::I64), reshape(*bags.padding, {}),
              builder.extent(bags.table.dim(0))},
             [](std::span<const Expr> in) {
               return !equal(select(in[0] < 0.0, in[0] + in[2], in[0]), in[1]);
             });
}

Operand pooling_start(const Bags& bags) {
  const bool is_max = bags.reduction == Reduction::Max;
  return bags.ids.builder().scalar(is_max ? -std::numeric_limits<double>::infinity() : 0,
                                   bags.table.dtype());
}

// From the sum or the maximum of each bag, and how many rows went into it.
Operand finish_pooling(const Bags& bags, Operand pooled, Operand sizes) {
  if (bags.reduction == Reduction::Sum) return pooled;
  return map(pooled, sizes, [&](Expr value, Expr size) {
    return select(size > 0.0, bags.reduction == Reduction::Mean ? value / size : value,
                  value.like(0));
  });
}

Operand pool_even_bags(const Bags& bags, const Dims& dims) {
  const auto pool = [](Operand x, Reduction how) { return squeeze(reduce(x, how, {1}), {1}); };
  const Reduction how = bags.reduction == Reduction::Max ? Reduction::Max : Reduction::Sum;
  const Operand rows = weighted_rows(bags, dims);
  if (!bags.padding) {
    return finish_pooling(bags, pool(rows, how),
                          cast(rows.builder().extent(dims[1]), rows.dtype()));
  }
  const Operand counts = unsqueeze(is_not_padding(bags, dims), {2});
  return finish_pooling(bags, pool(choose(counts, rows, pooling_start(bags)), how),
                        pool(cast(counts, rows.dtype()), Reduction::Sum));
}

// The bag of each id, or the number of bags for an id that is in none.
Operand bag_of_each_id(const Bags& bags) {
  Builder& builder = bags.ids.builder();
  const Dim total = bags.ids.dim(0);
  const Dim count = bags.starts.dim(0);
  const Operand zero = builder.scalar(0, DType::I64);
  const Operand ends = cast(bags.ends, DType::I64);
  const Operand previous_ends = slice(pad(ends, 0, 1, 0, zero), 0, 0, count);
  const Operand marked =
      map({cast(bags.starts, DType::I64), ends, previous_ends, builder.extent(total)},
          [](std::span<const Expr> in) {
            const Expr start = cast(in[0], DType::F64);
            return select((in[2] <= in[0]) & (in[0] <= in[1]) & (in[1] <= in[3]), start,
                          start.like(std::numeric_limits<double>::quiet_NaN()));
          });
  const Operand starts =
      cast(reject_nan(marked, "the offsets of the bags must ascend, within the list of ids"),
           DType::I64);

  const Operand opened = scatter(expand(zero, {total + 1}), starts,
                                 expand(builder.scalar(1, DType::I64), {count}), 0, Merge::Add);
  const Operand begun = slice(accumulate(opened, Reduction::Sum, 0), 0, 0, total);
  Operand inside = map(builder.range(0, total), gather(pad(ends, 0, 1, 0, zero), begun, 0),
                       [](Expr at, Expr end) { return at < end; });
  if (bags.padding)
    inside = map(inside, is_not_padding(bags, {total}), [](Expr a, Expr b) { return a & b; });
  return choose(inside, map(begun, [](Expr number) { return number - 1.0; }),
                builder.extent(count));
}

Operand pool_uneven_bags(const Bags& bags) {
  Builder& builder = bags.ids.builder();
  const Dim count = bags.starts.dim(0);
  const Operand owners = unsqueeze(bag_of_each_id(bags), {1});
  const auto pool = [&](Operand start, Operand rows, Merge merge) {
    return slice(scatter(expand(start, {count + 1, rows.dim(1)}), owners, rows, 0, merge), 0, 0,
                 count);
  };
  const Operand rows = weighted_rows(bags, bags.ids.dims());
  const Operand ones = expand(builder.scalar(1, rows.dtype()), owners.dims());
  return finish_pooling(
      bags,
      pool(pooling_start(bags), rows, bags.reduction == Reduction::Max ? Merge::Max : Merge::Add),
      pool(builder.scalar(0, rows.dtype()), ones, Merge::Add));
}

}  // namespace

std::optional<Operands> as_embedding_bags(const Layer& loop) {
  const size_t inputs = loop.node().inputs.size();
  const size_t outputs = loop.subgraph("body").outputs.size();
  const bool traced = inputs == 2 && outputs == 2;
  const std::optional<Bags> bags = traced                        ? traced_bags(loop)
                                   : inputs == 4 && outputs == 3 ? exported_bags(loop)
                                                                 : std::nullopt;
  if (!bags || bags->table.rank() != 2 || bags->ids.rank() != 1 || bags->starts.rank() != 1 ||
      bags->ends.rank() != 1)
    return std::nullopt;

  const std::optional<Dims> dims = even_bags(*bags);
  const Operand pooled = dims ? pool_even_bags(*bags, *dims) : pool_uneven_bags(*bags);
  if (traced) return Operands{pooled};
  Builder& builder = loop.builder();
  Operands carried{builder.extent(pooled.dim(0)), builder.stand_in(Sequence{{pooled.id()}, true})};
  if (sequence_input(loop) == 2) std::ranges::reverse(carried);
  return carried;
}

}  // namespace tael::onnx
