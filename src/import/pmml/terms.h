#pragma once

#include <deque>
#include <memory>
#include <set>

#include "base/strings.h"
#include "import/pmml/scalar_graph.h"
#include "import/pmml/xml.h"
#include "ops/edited_lookup.h"

// Every text that the file names has a number, and a scalar holds a text as that number. A text of
// an input that the file never names can equal none of them, so all such texts share the number -1.

namespace tael::pmml {

// The numbers come in the order of their width.
enum class Type : uint8_t { Boolean, Integer, Float, Double, Text };

// Empty if the element has no dataType. Throws Unsupported for dates and times.
std::optional<Type> find_type(Xml element);

// The value of a field or of an expression.
struct Term {
  static constexpr int32_t kNoSource = -1;
  static constexpr int32_t kSeveralSources = -2;

  Scalar scalar{};
  Type type = Type::Double;

  // A text is one of `choices`, or else whatever a source of Texts holds.
  std::shared_ptr<const std::vector<double>> choices;
  int32_t source = kNoSource;
  bool is_ordinal = false;  // The choices are in their order.

  // A number that the file has turned into a text of at most this length. It is kept as a number.
  int32_t printed_width = 0;
  // A constant as it is written, since what it meets may settle its type.
  std::optional<std::string> literal;
};

// The file's dictionary of texts, and the inputs that are looked up in it.
class Texts {
 public:
  // A column of the input "categories", after some edits.
  struct Source {
    int32_t column = 0;
    std::vector<TextEdit> edits;
    Scalar scalar{};
    std::set<double> named;  // What the file compares it with.
  };

  explicit Texts(ScalarGraph& graph) : graph_(graph) { number_of(""); }

  double number_of(std::string_view text);
  const std::string& text_of(double number) const { return texts_[static_cast<size_t>(number)]; }

  // A term for each column, whose source has the column's number. `input` is read only as the
  // scalars are written, when the dictionary is complete.
  std::vector<Term> add_inputs(int32_t count, const ValueId& input);
  const std::deque<Source>& sources() const { return sources_; }

  Term constant(std::string_view text);
  // names[index].
  Term pick(Scalar index, std::span<const std::string> names);
  // A constant of this type. Empty text is missing, unless the type is Text.
  Term constant(std::string_view text, Type type, Xml at);

  // What the term's scalar holds when it equals this text of the file. NaN if it never does.
  double value_of(const Term& term, std::string_view text, Xml at);

  Term convert(Term term, Type type, Xml at);
  // The scalar of a term that must be a number.
  Scalar number(const Term& term, Xml at);
  // Gives a constant the type of the other term. Throws unless they can then be compared.
  void match_types(Term& a, Term& b, Xml at);
  // For a scalar that always holds one of two terms' values.
  Term merged(Scalar scalar, const Term& a, const Term& b);
  Term edited(const Term& term, TextEdit edit, Xml at);

  // The strings [batch, 1] of a term that has no source. A missing one is empty.
  ValueId write(Graph& graph, const Term& term) const;

 private:
  ValueId write_numbers(Graph& graph, ValueId strings, std::span<const TextEdit> edits) const;

  ScalarGraph& graph_;
  std::vector<std::string> texts_;
  TextMap<int32_t> numbers_;
  std::deque<Source> sources_;
  const ValueId* input_ = nullptr;
};

}  // namespace tael::pmml
