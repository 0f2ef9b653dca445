#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/dim.h"
#include "ir/formula.h"
#include "ir/schema.h"
#include "ir/tensor.h"

// The graph is the one form that every model takes inside Tael, whichever library trained it. An
// importer makes one, passes rewrite it, an engine file stores it and a backend compiles it. Its
// values are tensors, each of them an input, a constant or the result of a node, and are named by
// their index. A node names its operator, whose meaning is in src/ops.
//
// Every value's type and shape are known when the model loads. An extent that only a call settles,
// such as the number of rows, is a symbol, and a shape may do arithmetic on symbols (dim.h). So
// shapes are checked once, and a call has only to give each symbol its number.

namespace tael {

struct Forest;

// Symbol 0 of every graph is the number of rows in a call, whether or not a shape uses it.
constexpr int kBatchSymbol = 0;

// Products in each run of a matrix product's sum: see docs/internals/numerics.md.
constexpr int32_t kDefaultRunLength = 64;

struct TensorType {
  DType dtype = DType::F32;
  Dims dims;

  int rank() const { return static_cast<int>(dims.size()); }
  bool operator==(const TensorType&) const = default;
};

struct Value {
  std::string name;
  TensorType type;
  std::optional<Tensor> constant;
};

// Engine files store the index of each alternative.
using AttributeValue = std::variant<int64_t, double, std::string, std::vector<int64_t>, Dims,
                                    Formula, std::shared_ptr<const Forest>>;

struct Attribute {
  std::string name;
  AttributeValue value;
};

struct Node {
  std::string op;  // The name of its OpDef.
  std::vector<ValueId> inputs;
  std::vector<Attribute> attributes;
  std::vector<ValueId> outputs;

  std::string name;                 // As in the model file.
  std::vector<std::string> layers;  // The kinds of source layer in it, such as "Gemm", "Relu".

  const AttributeValue* find(std::string_view attribute) const;
  void set(std::string_view attribute, AttributeValue value);

  // Throws InvalidModel if the attribute is absent or of another type.
  template <class T>
  const T& get(std::string_view attribute) const {
    const T* value = std::get_if<T>(find(attribute));
    check_model(value != nullptr, "{} lacks the attribute '{}'", op, attribute);
    return *value;
  }
};

// A condition on the symbols that a call must meet, such as a length within a position table.
struct Requirement {
  Dim non_negative;
  std::string message;
};

// A layer of the model file, kept to show what the passes did.
struct SourceLayer {
  std::string name;
  std::string kind;
};

// Something about the model that a user should be able to see: {"objective", "binary:logistic"}.
struct Fact {
  std::string name;
  std::string text;
  bool announce = false;  // A choice that Tael made, which commands print as they load the model.
};

// The fastest answer that timing found to one of a backend's questions. It changes no result.
struct TunedChoice {
  std::string hardware;  // As Backend::hardware gives it.
  std::string question;
  std::string answer;
};

// A model: what it takes, what it computes and what it gives. Cheap to copy, as constants are
// shared. Nodes are added through ops/, which checks them.
struct Graph {
  std::vector<std::string> symbols{"batch"};
  std::vector<Requirement> requirements;

  std::vector<Value> values;
  std::vector<Node> nodes;  // Each comes after the nodes that it reads.

  std::vector<Input> inputs;  // Each extent is a constant or a lone symbol.
  std::vector<Output> outputs;
  std::vector<State> states;

  int32_t run_length = kDefaultRunLength;

  std::string format;  // Of the model file: "XGBoost", "LightGBM", "ONNX".
  std::vector<Fact> facts;
  std::vector<SourceLayer> source_layers;
  std::vector<TunedChoice> tuning;  // A backend is given only those for its hardware.

  // These references last only until a value is added.
  const TensorType& type(ValueId id) const { return values[id].type; }
  // Null unless the value is a constant.
  const Tensor* constant(ValueId id) const {
    return values[id].constant ? &*values[id].constant : nullptr;
  }

  // The symbol of this name, which is added if it is new.
  Dim symbol(std::string_view name);
  ValueId add_value(TensorType type, std::string name = {});
  ValueId add_constant(Tensor tensor, std::string name = {});
  ValueId add_input(std::string name, TensorType type, std::vector<Column> columns = {});

  // Throws InvalidModel at once if the condition can never hold.
  void require(const Dim& non_negative, std::string message);

  // "float32 [batch, 23]".
  std::string describe(const TensorType& type) const;
};

}  // namespace tael
