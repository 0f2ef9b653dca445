#include <cmath>

#include "import/onnx/constants.h"
#include "import/onnx/operators.h"
#include "ops/lookup.h"

namespace tael::onnx {
namespace {

struct SortedKeys {
  Operand keys;
  std::vector<int64_t> origins;  // Where each stood in the model's list. Of equals, the last.
};

SortedKeys sort_keys(Builder& builder, const Tensor& keys) {
  return visit_key(keys.dtype(), [&]<class T>(T) {
    const auto values = keys.values<T>();
    std::map<T, int64_t, bool (*)(const T&, const T&)> sorted(key_precedes<T>);
    for (size_t i = 0; i < values.size(); ++i) sorted[values[i]] = static_cast<int64_t>(i);
    std::vector<T> distinct;
    std::vector<int64_t> origins;
    for (const auto& [key, origin] : sorted) {
      distinct.push_back(key);
      origins.push_back(origin);
    }
    const TensorView view = TensorView::of(distinct.data(), {std::ssize(distinct)});
    return SortedKeys{builder.constant(Tensor::copy_of(view)), origins};
  });
}

// Constants of a list may be too many to fold, so they are made directly.
Tensor integer_list(const std::vector<int64_t>& values) {
  return Tensor::of({std::ssize(values)}, values);
}
Tensor float_list(const std::vector<double>& values) {
  return Tensor::of({std::ssize(values)}, std::vector<float>(values.begin(), values.end()));
}
Tensor string_list(const std::vector<std::string>& values) {
  return Tensor::of_strings({std::ssize(values)}, values);
}

// The list that an attribute family such as keys_int64s, keys_floats and keys_strings holds.
Tensor listed(const Layer& layer, const std::string& family) {
  if (layer.has(family + "_tensor")) return layer.tensor(family + "_tensor");
  if (!layer.texts(family + "_strings").empty())
    return string_list(layer.texts(family + "_strings"));
  if (!layer.numbers(family + "_floats").empty())
    return float_list(layer.numbers(family + "_floats"));
  check_model(layer.has(family + "_int64s"), "its {} are missing", family);
  return integer_list(layer.integers(family + "_int64s"));
}

// The position of each element of `x` in `keys`, or their count if it is none of them.
Operand find_positions(Operand x, Tensor keys, bool required) {
  Builder& builder = x.builder();
  const int64_t count = keys.shape().elements();
  if (is_integer(keys.dtype())) keys = integer_list(to_integers(keys));
  SortedKeys sorted = sort_keys(builder, keys);
  if (x.dtype() != DType::String && keys.dtype() != DType::String) x = cast(x, keys.dtype());
  const Operand found = builder.adopt(add_lookup(x.graph(), x.id(), sorted.keys.id(), required));
  if (sorted.origins == axis_range(0, static_cast<int>(count))) return found;
  sorted.origins.push_back(count);
  return gather(builder.integers(sorted.origins), found, 0);
}

Operand default_of(const Layer& layer, DType dtype) {
  Builder& builder = layer.builder();
  if (layer.has("default_tensor"))
    return reshape(builder.constant(layer.tensor("default_tensor")), {1});
  if (dtype == DType::String) return builder.strings({layer.text("default_string", "_Unused")});
  if (is_integer(dtype)) return cast(builder.integers({layer.integer("default_int64", -1)}), dtype);
  return builder.numbers({layer.number("default_float", -0.0)}, dtype);
}

Operand translate(const Layer& layer, const Tensor& keys, const Tensor& values) {
  const int64_t count = keys.shape().elements();
  check_model(values.shape().elements() == count, "it has {} keys but {} values", count,
              values.shape().elements());
  const Operand table = concat(
      {layer.builder().constant(values.reshaped({count})), default_of(layer, values.dtype())}, 0);
  return gather(table, find_positions(layer.input(0), keys, false), 0);
}

// Strings become their numbers, and numbers their strings.
Operand translate_either_way(const Layer& layer, const Tensor& strings, const Tensor& numbers) {
  return layer.input(0).dtype() == DType::String ? translate(layer, strings, numbers)
                                                 : translate(layer, numbers, strings);
}

Operand label_encoder(const Layer& layer) {
  if (!layer.has("classes_strings"))
    return translate(layer, listed(layer, "keys"), listed(layer, "values"));
  const std::vector<std::string> classes = layer.texts("classes_strings");
  return translate_either_way(layer, string_list(classes),
                              integer_list(axis_range(0, static_cast<int>(classes.size()))));
}

Operand category_mapper(const Layer& layer) {
  return translate_either_way(layer, string_list(layer.texts("cats_strings")),
                              integer_list(layer.integers("cats_int64s")));
}

Operand one_hot_encoder(const Layer& layer) {
  const Tensor categories = listed(layer, "cats");
  Operand x = layer.input(0);
  // A cast would make NaN category 0.
  if (is_float(x.dtype())) x = map(x, [](Expr v) { return select(is_nan(v), v.like(-0x1p63), v); });
  const Operand found = find_positions(x, categories, !layer.flag("zeros", true));
  return map(unsqueeze(found, {-1}), layer.builder().range(0, categories.shape().elements()),
             [](Expr position, Expr column) { return cast(equal(position, column), DType::F32); });
}

// One value for all the features, or one for each.
Operand per_feature(Operand x, Operand values, std::string_view name) {
  if (values.dim(0) != 1 && x.dim(-1).is_constant() && values.dim(0) != x.dim(-1)) {
    fail(ErrorCode::InvalidModel, "'{}' has {} values, but the input is {}", name,
         values.dim(0).constant(), x.describe());
  }
  return values;
}

Operand imputer(const Layer& layer) {
  const Operand x = layer.input(0);
  Builder& builder = layer.builder();
  const bool floats = is_float(x.dtype());
  const std::string_view name = floats ? "imputed_value_floats" : "imputed_value_int64s";
  const Operand values = floats ? builder.numbers(layer.numbers(name), x.dtype())
                                : cast(builder.integers(layer.integers(name)), x.dtype());
  const double replaced_float = layer.number("replaced_value_float", 0);
  const int64_t replaced_integer = layer.integer("replaced_value_int64", 0);
  return map(x, per_feature(x, values, name), [&](Expr value, Expr substitute) {
    const Expr missing =
        !floats ? equal(cast(value, DType::I64), value.constant(DType::I64, &replaced_integer))
        : std::isnan(replaced_float) ? is_nan(value)
                                     : equal(value, value.like(replaced_float));
    return select(missing, substitute, value);
  });
}

Operand scaler(const Layer& layer) {
  const DType dtype = layer.input(0).dtype() == DType::F64 ? DType::F64 : DType::F32;
  const Operand x = cast(layer.input(0), dtype);
  const auto values = [&](std::string_view name) {
    return per_feature(x, layer.builder().numbers(layer.numbers(name), dtype), name);
  };
  return map({x, values("offset"), values("scale")},
             [](std::span<const Expr> in) { return cast((in[0] - in[1]) * in[2], DType::F32); });
}

// As ONNX Runtime computes it, which keeps signs where the specification's formulas do not.
Operand normalizer(const Layer& layer) {
  const std::string norm = layer.text("norm", "MAX");
  check_model(norm == "MAX" || norm == "L1" || norm == "L2", "'{}' is not a norm", norm);
  const Operand x = cast(layer.input(0), DType::F32);
  const Operand size = norm == "MAX"
                           ? reduce(x, Reduction::Max, {-1})
                           : reduce(map(x, [&](Expr v) { return norm == "L1" ? abs(v) : v * v; }),
                                    Reduction::Sum, {-1});
  return map(x, size, [&](Expr v, Expr total) {
    return select(equal(total, v.like(0)), v, v / (norm == "L2" ? sqrt(total) : total));
  });
}

Operand binarizer(const Layer& layer) {
  const double threshold = layer.number("threshold", 0);
  return map(layer.input(0),
             [&](Expr x) { return cast(cast(x, DType::F64) > threshold, x.dtype()); });
}

Operand array_feature_extractor(const Layer& layer) {
  const Operand x = layer.input(0);
  const Operand picked = gather(x, flatten_from(layer.input(1), 0), -1);
  return x.rank() == 1 ? unsqueeze(picked, {0}) : picked;
}

// Each input is cut or padded with zeros to its declared width.
Operand feature_vectorizer(const Layer& layer) {
  const std::vector<int64_t> widths = layer.integers("inputdimensions");
  Operands parts = layer.inputs();
  check_model(widths.size() == parts.size(), "it needs one width for each input");
  for (size_t i = 0; i < parts.size(); ++i) {
    Operand x = cast(parts[i], DType::F32);
    x = x.rank() == 1 ? unsqueeze(x, {0}) : flatten_from(x, 1);
    const Dim kept = min(x.dim(1), widths[i]);
    parts[i] = pad(slice(x, 1, 0, kept), 1, 0, widths[i] - kept, x.builder().scalar(0, DType::F32));
  }
  return concat(parts, 1);
}

}  // namespace

std::span<const Operator> ml_feature_operators() {
  static const Operator kOperators[] = {
      {"ArrayFeatureExtractor", array_feature_extractor},
      {"Binarizer", binarizer, "threshold"},
      {"CategoryMapper", category_mapper, "cats_int64s cats_strings default_int64 default_string"},
      {"FeatureVectorizer", feature_vectorizer, "inputdimensions"},
      {"Imputer", imputer,
       "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64"},
      {"LabelEncoder", label_encoder,
       "classes_strings default_float default_int64 default_string default_tensor keys_floats "
       "keys_int64s keys_strings keys_tensor values_floats values_int64s values_strings "
       "values_tensor"},
      {"Normalizer", normalizer, "norm"},
      {"OneHotEncoder", one_hot_encoder, "cats_int64s cats_strings zeros"},
      {"Scaler", scaler, "offset scale"},
  };
  return kOperators;
}

}  // namespace tael::onnx
