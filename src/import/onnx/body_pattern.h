#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "import/onnx/layer.h"

namespace tael::onnx {

// What a pattern's names stood for.
using Captures = std::map<std::string, Operand, std::less<>>;

// Matches an output of a loop's body against an expression such as "Add(%2,Gather($table,1))":
//
//   Type(a,b,...)  a node of this type with these inputs. Those that it lacks must be numbers.
//   If(c,a,b)      an If with this condition, and these outputs of its two branches
//   Loop(a,...)    an inner Loop: its condition, what it carries, and then its body's outputs
//   %n, ^n         input n of the body, or of an inner loop's body
//   $name          a tensor from outside the layer, the same wherever the name recurs
//   3              a constant with this value in every element
//   _              anything
//
// It looks through casts and the nodes that only add axes of 1, and reads no attributes. So it
// suits a long idiom of a known exporter, which nothing else resembles.
std::optional<Captures> match_body(const Layer& loop, size_t output, std::string_view pattern);

}  // namespace tael::onnx
