#include "import/onnx/layer.h"

#include "import/onnx/constants.h"
#include "import/onnx/operators.h"

namespace tael::onnx {

bool Layer::wants_output(size_t index) const {
  return index < node_.outputs.size() && !node_.outputs[index].empty();
}

Operand Layer::input(size_t index) const {
  const std::optional<Operand> operand = optional_input(index);
  check_model(operand.has_value(), "input {} is missing", index);
  return *operand;
}

std::optional<Operand> Layer::optional_input(size_t index) const {
  if (index >= inputs_.size() || !inputs_[index]) return std::nullopt;
  refuse_if(inputs_[index]->stands_for<Sequence>(), "a sequence as this operator's input");
  refuse_if(inputs_[index]->stands_for<PendingWords>(),
            "normalised or tokenised text that goes anywhere but to a TfIdfVectorizer");
  return inputs_[index];
}

Operand Layer::any_input(size_t index) const {
  return index < inputs_.size() && inputs_[index] ? *inputs_[index] : input(index);
}

Operands Layer::inputs() const {
  Operands all{input(0)};
  for (size_t index = 1; index < inputs_.size(); ++index) all.push_back(input(index));
  return all;
}

Layer Layer::with_inputs(const std::map<size_t, std::optional<Operand>>& changed) const {
  std::vector<std::optional<Operand>> inputs = inputs_;
  for (const auto& [index, input] : changed)
    if (index < inputs.size()) inputs[index] = input;
  return {builder_, surroundings_, node_, opset_, std::move(inputs), attributes_};
}

Operand Layer::plus_input(Operand x, size_t index) const {
  const std::optional<Operand> term = optional_input(index);
  return term ? x + *term : x;
}

Tensor Layer::constant_at(size_t index) const {
  const std::optional<Tensor> constant = input(index).constant();
  if (!constant) {
    fail(ErrorCode::Unsupported,
         "the input '{}' depends on the data, but must be known when the model is loaded",
         node_.inputs[index]);
  }
  return *constant;
}

Dims Layer::extents_at(size_t index) const {
  if (const std::optional<Dims> known = builder_.symbolic().elements(input(index).id()))
    return *known;
  const std::vector<int64_t> values = integers_at(index);
  return {values.begin(), values.end()};
}

std::vector<int64_t> Layer::integers_at(size_t index) const {
  return to_integers(constant_at(index));
}

double Layer::number_at(size_t index) const {
  const std::vector<double> values = to_doubles(constant_at(index));
  check_model(values.size() == 1, "the input '{}' must be one number", node_.inputs[index]);
  return values[0];
}

std::optional<std::vector<int64_t>> Layer::list(std::string_view attribute, size_t index) const {
  if (has(attribute)) return integers(attribute);
  if (optional_input(index)) return integers_at(index);
  return std::nullopt;
}

const AttributeDef* Layer::find(std::string_view name) const {
  for (size_t i = 0; i < attributes_.size(); ++i)
    if (node_.attributes[i].name == name) return attributes_[i];
  return nullptr;
}

template <class T>
bool Layer::holds(std::string_view name) const {
  return has(name) && std::holds_alternative<T>(find(name)->value);
}

template <class T>
T Layer::get(std::string_view name, std::optional<T> fallback) const {
  if (holds<T>(name)) return std::get<T>(find(name)->value);
  check_model(!has(name), "the attribute '{}' has the wrong type", name);
  check_model(fallback.has_value(), "the attribute '{}' is missing", name);
  return *fallback;
}

int64_t Layer::integer(std::string_view name, std::optional<int64_t> fallback) const {
  return get(name, fallback);
}

bool Layer::flag(std::string_view name, bool fallback) const {
  return integer(name, fallback) != 0;
}

double Layer::number(std::string_view name, std::optional<double> fallback) const {
  return get(name, fallback);
}

std::string Layer::text(std::string_view name, std::optional<std::string> fallback) const {
  return get(name, std::move(fallback));
}

Tensor Layer::tensor(std::string_view name) const { return get<Tensor>(name, std::nullopt); }

Operand Layer::as_constant(std::string_view name) const {
  if (holds<double>(name)) return builder_.scalar(number(name), DType::F32);
  if (holds<int64_t>(name)) return reshape(builder_.integers({integer(name)}), {});
  if (holds<std::string>(name)) return reshape(builder_.strings({text(name)}), {});
  if (holds<std::vector<double>>(name)) return builder_.numbers(numbers(name), DType::F32);
  if (holds<std::vector<int64_t>>(name)) return builder_.integers(integers(name));
  if (holds<std::vector<std::string>>(name)) return builder_.strings(texts(name));
  return widen(builder_.constant(tensor(name)));
}

const GraphDef& Layer::subgraph(std::string_view name) const {
  return *get<std::shared_ptr<const GraphDef>>(name, std::nullopt);
}

Operands Layer::inline_graph(std::string_view name, const Operands& inputs) const {
  return surroundings_.lower_nested(subgraph(name), inputs);
}

Operand Layer::lower_as(std::string_view type, const Operands& inputs,
                        std::optional<std::vector<AttributeDef>> attributes) const {
  const Operator* op = find_operator("", type);
  refuse_if(op == nullptr, type);
  NodeDef node{.name = node_.name,
               .type = std::string(type),
               .inputs = std::vector<std::string>(inputs.size(), node_.name),
               .outputs = {node_.name},
               .attributes = attributes.value_or(node_.attributes)};
  std::vector<const AttributeDef*> values;
  for (const AttributeDef& attribute : node.attributes) values.push_back(&attribute);
  // This layer's opset may be of another domain.
  constexpr int64_t kRecentOpset = 21;
  return op->apply({builder_,
                    surroundings_,
                    node,
                    kRecentOpset,
                    {inputs.begin(), inputs.end()},
                    attributes ? values : attributes_})[0];
}

std::vector<int64_t> Layer::integers(std::string_view name) const {
  if (holds<Tensor>(name)) return to_integers(tensor(name));
  return get<std::vector<int64_t>>(name, std::vector<int64_t>());
}

std::vector<double> Layer::numbers(std::string_view name) const {
  if (holds<Tensor>(name)) return to_doubles(tensor(name));
  return get<std::vector<double>>(name, std::vector<double>());
}

std::vector<std::string> Layer::texts(std::string_view name) const {
  return get<std::vector<std::string>>(name, std::vector<std::string>());
}

void refuse_if(bool present, std::string_view what) {
  if (present) fail(ErrorCode::Unsupported, "{} is not supported", what);
}

}  // namespace tael::onnx
