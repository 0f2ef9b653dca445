#pragma once

#include <optional>

#include "decision/rules/lexer.h"
#include "decision/rules/scope.h"
#include "decision/rules/term.h"

namespace tael::decision {

// Throws InvalidModel, with the place, for whatever is wrong in the source.
Term parse_expression(const ExpressionSource& source, const Scope& scope,
                      std::optional<Type> wanted);

}  // namespace tael::decision
