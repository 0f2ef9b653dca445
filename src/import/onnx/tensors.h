#pragma once

#include "import/onnx/builder.h"
#include "ir/expr.h"
#include "ops/reduce.h"

// The graph's operators on Operands. Each leaves out or merges what plainly need not run, such as a
// transpose that undoes another. A negative axis counts from the end.

namespace tael::onnx {

using Axes = std::vector<int64_t>;

// first, first + 1, ..., end - 1.
Axes axis_range(int first, int end);
// Sorted and counted from the front. Throws InvalidModel for one that is repeated or out of range.
Axes normalize_axes(Axes axes, int rank);
Dims part(const Dims& dims, int first, int end);
Dims joined(Dims front, const Dims& back);

// Throws InvalidModel unless `x` has this many axes. `what` names it.
void expect_rank(Operand x, int rank, std::string_view what);

Operand map(const Operands& inputs, FunctionRef<Expr(std::span<const Expr>)> formula);
Operand map(Operand x, FunctionRef<Expr(Expr)> formula);
Operand map(Operand a, Operand b, FunctionRef<Expr(Expr, Expr)> formula);
Operand operator+(Operand a, Operand b);
Operand operator-(Operand a, Operand b);
Operand operator*(Operand a, Operand b);
Operand operator/(Operand a, Operand b);
// `if_true` where the Bool `condition` holds, and otherwise `if_false`. They may be strings.
Operand choose(Operand condition, Operand if_true, Operand if_false);
// `x`, except that a NaN fails its row for this reason.
Operand reject_nan(Operand x, std::string reason);
Operand scaled(Operand x, double factor);
Operand cast(Operand x, DType dtype);
// F16 and BF16 as F32, in which they are computed. Other types stay.
Operand widen(Operand x);

Operand reshape(Operand x, const Dims& dims);
Operand squeeze(Operand x, const Axes& axes);
Operand unsqueeze(Operand x, const Axes& axes);
// Merges the axes from `first` to the last.
Operand flatten_from(Operand x, int first);
Operand transpose(Operand x, const Axes& order);
Operand move_axis(Operand x, int64_t from, int64_t to);
Operand slice(Operand x, int64_t axis, const Dim& start, const Dim& count, int64_t step = 1);
// One position of an axis, without the axis.
Operand take(Operand x, int64_t axis, const Dim& index);
Operand expand(Operand x, const Dims& dims);
// What was expanded to make `x`, with as many axes. Otherwise `x` itself.
Operand unexpanded(Operand x);
Operand concat(const Operands& parts, int64_t axis);
// Joins along a new axis.
Operand stack(Operands parts, int64_t axis);
// Pieces of these sizes, which must add up to the axis.
Operands cut_into(Operand x, int64_t axis, const Dims& sizes);
// `value`, a scalar, added before and after along an axis.
Operand pad(Operand x, int64_t axis, const Dim& before, const Dim& after, Operand value);

// 0, 1, 2, ... along `axis` of `x`, as I64 that broadcasts against `x`.
Operand positions(Operand x, int64_t axis);

// In indexing.cc.
Operand gather(Operand table, Operand indices, int64_t axis);

// Records that `result` is a link function of `margin`, and returns it.
Operand link(Operand margin, Operand result);

// Between ONNX's [batch, channels, positions...] and the order in which convolutions are computed.
Operand to_channels_last(Operand x);
Operand to_channels_first(Operand x);

Operand matmul(Operand a, Operand b);
Operand softmax(Operand x, int64_t axis);
// The axes stay, with extent 1.
Operand reduce(Operand x, Reduction reduction, const Axes& axes);
// The running Sum or Product.
Operand accumulate(Operand x, Reduction reduction, int64_t axis);
Operand arg_reduce(Operand x, Reduction reduction, int64_t axis, bool last = false);

}  // namespace tael::onnx
