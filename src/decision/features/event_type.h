#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "decision/features/input_field.h"
#include "decision/rules/expression.h"
#include "table/row_schema.h"

namespace tael::decision {

// Its name or, for an array, NAME_0, NAME_1 and so on.
std::vector<std::string> column_names(const InputField& field);
// The table reader is guided by the names and types of a model's columns, so these pose as those.
RowSchema schema_of(const std::vector<const InputField*>& fields);

// When a value becomes known. Each stage may read those before it.
enum class Stage : uint8_t { Inputs, Lookups, Windows, Models };

// A value that an expression gives.
struct Derived {
  std::string name;
  int32_t slot = 0;
  Expression expression;
  Stage stage = Stage::Inputs;
};

// Computes, in order, those of this stage.
void derive(std::span<const Derived> derived, Stage stage, Frame& frame);

// A kind of event: a decision's own requests, or one that needs no decision, such as repayments.
struct EventType {
  std::string name;
  // An object is not among these. Its members are, as "applicant.age", and are optional if it is.
  std::vector<InputField> fields;
  std::vector<InputField> objects;  // The outermost, as they were declared.
  size_t value_count = 0;           // Of its frames.
  size_t tensor_count = 0;
  std::optional<int32_t> time_slot;  // Without one, an event's time is that of its arrival.
  std::optional<int32_t> customer_slot;
  std::vector<bool> feeds_windows;  // By field. An event without a decision needs only these.

  enum class Purpose : uint8_t {
    Decision,
    Event,
    Replay,  // Of a recorded decision, whose strings were accepted then, however long they are.
  };

  const InputField* find(std::string_view field) const;
  // Whether it is the name of a field, of an object, or of a member within a list.
  bool knows(std::string_view input) const;
  // The fields and the objects that a request has at its top, in order.
  std::vector<const InputField*> outermost() const;
  bool needs(const InputField& field, Purpose purpose) const;

  // Resets the frame and fills it from the inputs. Throws InvalidArgument, naming the field, for
  // one that is wrong or lacking, and for an input that is neither a field nor `is_known`.
  void read(const Inputs& inputs, Purpose purpose, int64_t arrival,
            FunctionRef<bool(std::string_view)> is_known, Frame& frame) const;

  // Of the event whose inputs a frame has.
  int64_t time_in(const Frame& frame, int64_t arrival) const {
    return time_slot && frame.values[*time_slot].is_present() ? frame.values[*time_slot].micros()
                                                              : arrival;
  }

  // The object that read() would turn into this frame.
  void write(const Frame& frame, JsonWriter& json) const;
};

}  // namespace tael::decision
