#include "ops/edited_lookup.h"

#include <algorithm>

#include <utf8proc.h>

#include "base/utf8.h"
#include "ops/carry_axis.h"
#include "ops/lookup.h"

namespace tael {
namespace {

// Where the character after `count` others starts, counting from the byte `at`.
size_t skip_characters(std::string_view text, size_t at, int64_t count) {
  for (; at < text.size(); ++at) {
    if ((text[at] & 0xc0) != 0x80 && count-- == 0) break;
  }
  return at;
}

void change_case(std::string& text, utf8proc_int32_t (*change)(utf8proc_int32_t)) {
  if (ascii_length(text) == text.size()) {
    for (char& c : text) c = static_cast<char>(change(c));
    return;
  }
  const std::u32string characters = to_utf32(text);
  text.clear();
  for (const char32_t c : characters) append_utf8(change(static_cast<utf8proc_int32_t>(c)), text);
}

std::vector<TensorType> infer_edited_lookup(Graph& graph, const Node& node) {
  expect_inputs(node, 2);
  const auto& edits = node.get<std::vector<int64_t>>("edits");
  bool is_valid = edits.size() % 3 == 0 && graph.type(node.inputs[0]).dtype == DType::String;
  for (size_t i = 0; i < edits.size(); ++i) {
    is_valid &= edits[i] >= 0 &&
                (i % 3 != 0 || edits[i] <= static_cast<int64_t>(TextEdit::Kind::Substring));
  }
  check_model(is_valid, "EditedLookup takes strings, and edits of three numbers each");
  return kLookup.infer(graph, {"Lookup", node.inputs, {{"required", int64_t{0}}}});
}

void evaluate_edited_lookup(const Node& node, const OpCall& call) {
  const auto& edits = node.get<std::vector<int64_t>>("edits");
  const auto keys = call.inputs[1].values<std::string_view>();
  int64_t* position = call.outputs[0].values<int64_t>().data();
  thread_local std::string text;
  for (const std::string_view given : call.inputs[0].values<std::string_view>()) {
    text = given;
    for (size_t i = 0; i < edits.size(); i += 3)
      TextEdit{static_cast<TextEdit::Kind>(edits[i]), edits[i + 1], edits[i + 2]}.apply(text);
    const auto key = std::ranges::lower_bound(keys, std::string_view(text));
    *position++ = key != keys.end() && *key == text ? key - keys.begin() : std::ssize(keys);
  }
}

}  // namespace

void TextEdit::apply(std::string& text) const {
  if (kind == Kind::Uppercase || kind == Kind::Lowercase)
    return change_case(text, kind == Kind::Uppercase ? utf8proc_toupper : utf8proc_tolower);
  size_t first = 0;
  size_t end = text.size();
  if (kind == Kind::Substring) {
    first = skip_characters(text, 0, start);
    end = skip_characters(text, first, length);
  } else {
    const auto is_blank = [&](size_t at) { return static_cast<unsigned char>(text[at]) <= ' '; };
    while (first < end && is_blank(first)) ++first;
    while (first < end && is_blank(end - 1)) --end;
  }
  text.erase(end).erase(0, first);
}

const OpDef kEditedLookup{"EditedLookup", infer_edited_lookup, evaluate_edited_lookup,
                          carry_broadcast_axis};

ValueId add_edited_lookup(Graph& graph, ValueId x, ValueId keys, std::span<const TextEdit> edits) {
  std::vector<int64_t> numbers;
  for (const TextEdit& edit : edits)
    numbers.insert(numbers.end(), {static_cast<int64_t>(edit.kind), edit.start, edit.length});
  return add_node(graph, {"EditedLookup", {x, keys}, {{"edits", std::move(numbers)}}})[0];
}

}  // namespace tael
