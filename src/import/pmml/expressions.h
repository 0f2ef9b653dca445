#pragma once

#include "import/pmml/scope.h"

namespace tael::pmml {

// `wanted` is the type that the result will be given, which tells how to read its constants.
Term evaluate(Xml expression, Scope& scope, std::optional<Type> wanted = {});

// The expression that a DerivedField, a DefineFunction or the like holds, in the holder's dataType.
Term evaluate_typed(Xml holder, Scope& scope);

// The value of an Apply.
Term apply_function(Xml apply, Scope& scope);

// The x that a NormContinuous maps to y.
Scalar invert_normalization(Xml norm, Scalar y, ScalarGraph& graph);

// The term, or the constant that this attribute holds where the term is missing.
Term with_default(const Term& term, Xml element, const char* attribute, Scope& scope);

}  // namespace tael::pmml
