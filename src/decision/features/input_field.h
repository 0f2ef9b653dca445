#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "decision/features/frame.h"
#include "decision/features/value_text.h"
#include "decision/rules/structure.h"

namespace tael::decision {

// An input of a decision, a field of an event, or a part of one that is a list or an object.
struct InputField {
  static constexpr int64_t kUsualMostBytes = 64 << 10;

  std::string name;
  Type type = Type::Number;
  int32_t slot = 0;  // Among a frame's values or, for an array, its tensors. None within a list.

  bool optional = false;
  bool whole = false;
  std::optional<double> least;
  std::optional<double> most;
  std::vector<std::string> choices;      // Empty allows any string.
  int64_t most_bytes = kUsualMostBytes;  // Of a string.
  Shape shape;                           // Of an array of numbers. It has no axes otherwise.

  std::vector<InputField> parts;  // An object's members, or a list's one kind of item.
  int64_t most_items = 0;
  std::optional<int32_t> owner;  // Of a member that EventType::fields lists: its outermost object.

  bool is_array() const { return shape.rank() > 0; }
  Structure structure() const;
  // Whether a value of its type, which is present and is not nested, is within all its limits.
  bool admits(const Value& value) const;
};

// Checks what was given against what is declared, and puts it into a frame. Each method throws
// InvalidArgument, naming the place, as "accounts[2].balance".
class InputReader {
 public:
  struct Leniency {
    bool takes_long_strings = false;
    bool takes_partial_objects = false;  // Outside lists.
    // For a name that is not declared, written as "accounts.balance".
    FunctionRef<bool(std::string_view)> is_known;
  };

  InputReader(const Leniency& leniency, Frame& frame) : leniency_(leniency), frame_(frame) {}

  // Of any field but an object. What is given may be null.
  void read_field(const InputField& field, const GivenValue& given);
  // After its members, which may have been given apart, under their whole names.
  void read_object(const InputField& object, const GivenValue& given);

 private:
  struct Place;

  Value read_value(const InputField& field, const GivenValue& given, const Place& place);
  Value read_list(const InputField& field, const GivenValue& given, const Place& place);
  Value read_members(const InputField& field, const GivenValue& given, const Place& place);
  Value read_scalar(const InputField& field, const GivenValue& given, const Place& place) const;
  Tensor read_array(const InputField& field, const GivenValue& given, const Place& place) const;

  const Leniency& leniency_;
  Frame& frame_;
};

// Makes an object's value, and those of the objects within it, from its members' slots.
void gather_object(const InputField& object, Frame& frame);

}  // namespace tael::decision
