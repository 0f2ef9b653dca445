#include "import/pmml/scope.h"

#include "import/document/scalars.h"
#include "import/pmml/expressions.h"
#include "import/pmml/treatments.h"

namespace tael::pmml {

void Scope::define(std::string_view name, Term term) { fields_[name] = {.term = std::move(term)}; }

void Scope::define_refused(std::string_view name, const Error& error) {
  fields_[name] = {.refusal = error};
}

void Scope::define_derived(Xml transformations) {
  for (const Xml derived : transformations.children("DerivedField"))
    fields_[derived.get("name")] = {derived};
}

void Scope::define_treated(Xml model, bool is_outermost) {
  treats_inputs_ = is_outermost;
  for (const Xml field : model.child("MiningSchema").children("MiningField")) {
    if (is_active(field) && (is_outermost || has_treatment(field)))
      fields_[field.get("name")] = {field};
  }
}

Term Scope::field(std::string_view name, Xml at) {
  for (Scope* scope = this; scope != nullptr; scope = scope->outer_) {
    const auto found = scope->fields_.find(name);
    if (found == scope->fields_.end()) continue;
    Field& field = found->second;
    if (field.refusal) throw Error(*field.refusal);
    if (field.term) return *field.term;
    at.check(!field.is_open, "the field {} is defined by itself", excerpt(name));
    field.is_open = true;
    try {
      return field.term.emplace(scope->work_out(field));
    } catch (const Error& error) {
      field.refusal = error;
      throw;
    }
  }
  at.reject(fmt::format("{} is neither an active field nor a derived one", excerpt(name)));
}

Term Scope::work_out(Field& field) {
  const Xml definition = field.definition;
  if (definition.name() == "DerivedField") return evaluate_typed(definition, *this);
  return treat(outer_->field(definition.get("name"), definition), definition, treats_inputs_,
               reading);
}

}  // namespace tael::pmml
