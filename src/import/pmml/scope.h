#pragma once

#include <map>

#include "import/pmml/terms.h"

namespace tael::pmml {

// What every part of one import shares.
struct Reading {
  Reading(Graph& into, int64_t bytes)
      : file_bytes(bytes), graph(into, (int64_t{1} << 24) + 64 * bytes), texts(graph) {}

  int64_t file_bytes;
  ScalarGraph graph;
  Texts texts;
  std::map<std::string_view, Xml> data_fields;
  std::map<std::string_view, Xml> functions;
  int32_t open_expressions = 0;
};

// The fields that a model or a function can read: its own, and then those of the scopes around it.
// A field is worked out when it is first read, so one that nothing reads is never refused.
class Scope {
 public:
  explicit Scope(Reading& shared, Scope* outer = nullptr)
      : reading(shared), graph(shared.graph), texts(shared.texts), outer_(outer) {}
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  void define(std::string_view name, Term term);
  // Makes reading the field throw this error.
  void define_refused(std::string_view name, const Error& error);
  // The DerivedFields among an element's children.
  void define_derived(Xml transformations);
  // Has the model's MiningSchema treat the fields that the outer scope gives it.
  void define_treated(Xml model, bool is_outermost);

  bool defines(std::string_view name) const { return fields_.contains(name); }
  // `at` is the element that reads the field.
  Term field(std::string_view name, Xml at);

  Reading& reading;
  ScalarGraph& graph;
  Texts& texts;

 private:
  struct Field {
    Xml definition;
    std::optional<Term> term;
    std::optional<Error> refusal;
    bool is_open = false;
  };

  Term work_out(Field& field);

  Scope* outer_;
  bool treats_inputs_ = false;
  std::map<std::string_view, Field> fields_;
};

}  // namespace tael::pmml
