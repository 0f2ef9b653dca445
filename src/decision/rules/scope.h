#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "decision/rules/lookup_table.h"
#include "decision/rules/named_list.h"
#include "decision/rules/structure.h"

namespace tael::decision {

struct Term;
class TimeZone;

// The names that expressions may use. An expression sees those that were added before it was
// compiled, and may outlive the scope.
class Scope {
 public:
  struct Variable {
    std::string name;
    Type type = Type::Number;
    std::vector<std::string> choices;            // All that a string can be. Empty allows any.
    std::shared_ptr<const Term> definition;      // Of a derived feature. Comparisons look into it.
    std::shared_ptr<const Structure> structure;  // Of a list or an object.
  };

  // Where the named time zones come from.
  struct Zones {
    // Null for a name that is no zone's. Without it, there are none.
    std::function<std::shared_ptr<const TimeZone>(const std::string& name)> load;
    // Those that a request or a table may name, where the expression itself does not.
    std::vector<std::string> listed;
  };

  // These throw InvalidModel for a name that is taken or reserved. Expressions write one that is
  // not identifiers joined by dots in backticks.

  // Returns the variable's slot, which counts from 0.
  int32_t add_variable(std::string name, Type type, std::vector<std::string> choices = {});
  // Says that the variable in this slot always holds the value of this term.
  void define(int32_t slot, std::shared_ptr<const Term> term);
  // A list or an object needs this, or define(), before any expression reads it.
  void set_structure(int32_t slot, Structure structure) {
    variables_[slot].structure = std::make_shared<const Structure>(std::move(structure));
  }
  void set_zones(Zones zones) { zones_ = std::move(zones); }
  // Expressions call these "lists.NAME" and "tables.NAME".
  void add_list(std::string_view name, NamedList list);
  void add_table(std::string_view name, LookupTable table);

  const Zones& zones() const { return zones_; }
  // By slot.
  const std::vector<Variable>& variables() const { return variables_; }

  // By the name in an expression. Empty or null if there is none.
  std::optional<int32_t> find_variable(std::string_view name) const;
  std::shared_ptr<const NamedList> find_list(std::string_view name) const;
  std::shared_ptr<const LookupTable> find_table(std::string_view name) const;

  // "tables.NAME", for one that is in the scope.
  std::string name_of(const LookupTable& table) const;

  // A name in the scope that this one may be a misspelling of.
  std::optional<std::string> similar_name(std::string_view name) const;

 private:
  std::vector<Variable> variables_;
  Zones zones_;
  std::map<std::string, int32_t, std::less<>> slots_;
  std::map<std::string, std::shared_ptr<const NamedList>, std::less<>> lists_;
  std::map<std::string, std::shared_ptr<const LookupTable>, std::less<>> tables_;
};

}  // namespace tael::decision
