#include "import/pmml/xml.h"

#include <algorithm>

#include <pugixml.hpp>

#include "base/strings.h"
#include "base/utf8.h"
#include "import/document/scalars.h"
#include "table/encoding.h"

namespace tael::pmml {
namespace {

int64_t line_at(std::string_view text, ptrdiff_t offset) {
  return std::ranges::count(text.substr(0, std::max<ptrdiff_t>(offset, 0)), '\n') + 1;
}

// SAS writes in the encoding of its session, and declares that.
std::string_view declared_encoding(std::string_view text) {
  const std::vector<std::string_view> words =
      split_on(text.substr(0, std::min<size_t>(text.find("?>"), 200)), " \t\r\n=\"'");
  const auto key = std::ranges::find(words, "encoding");
  return words.end() - key >= 2 ? key[1] : kUtf8;
}

class DepthCheck final : public pugi::xml_tree_walker {
  bool for_each(pugi::xml_node& /*node*/) override { return depth() < XmlFile::kMaxDepth; }
};

}  // namespace

std::string_view without_prefix(std::string_view name) { return name.substr(name.find(':') + 1); }

XmlFile::XmlFile(std::string_view text)
    : text_(text), document_(std::make_unique<pugi::xml_document>()) {
  check_model(text.size() <= kMostBytes, "a PMML file may have up to {}, and this has {}",
              format_bytes(kMostBytes), format_bytes(std::ssize(text)));
  if (valid_utf8_length(text) < text.size()) {
    const std::string_view encoding = declared_encoding(text);
    const size_t valid = Transcoder(encoding).append(text, transcoded_);
    check_model(valid == text.size(), "line {}: the text is not in its encoding, {}",
                line_at(text, static_cast<ptrdiff_t>(valid)), excerpt(encoding));
    text_ = transcoded_;
  }
  const pugi::xml_parse_result parsed =
      document_->load_buffer(text_.data(), text_.size(), pugi::parse_default, pugi::encoding_utf8);
  if (!parsed) {
    fail(ErrorCode::InvalidModel, "the XML is truncated or damaged near line {}: {}",
         line_at(text_, parsed.offset), parsed.description());
  }
  DepthCheck depth;
  check_model(document_->traverse(depth), "the XML is nested more than {} deep", kMaxDepth);
}

XmlFile::~XmlFile() = default;

Xml XmlFile::root() const { return {document_->document_element().internal_object(), &text_}; }

std::string_view Xml::name() const { return without_prefix(pugi::xml_node(node_).name()); }

std::string_view Xml::text() const { return pugi::xml_node(node_).text().get(); }

Xml Xml::child(std::string_view name) const {
  for (const pugi::xml_node node : pugi::xml_node(node_).children()) {
    if (without_prefix(node.name()) == name) return {node.internal_object(), file_};
  }
  return {};
}

Xml Xml::required_child(std::string_view name) const {
  const Xml found = child(name);
  check(static_cast<bool>(found), "it has no {}", name);
  return found;
}

std::vector<Xml> Xml::children(std::string_view name) const {
  std::vector<Xml> found = children();
  std::erase_if(found, [&](const Xml& child) { return child.name() != name; });
  return found;
}

std::vector<Xml> Xml::children() const {
  std::vector<Xml> found;
  for (const pugi::xml_node node : pugi::xml_node(node_).children()) {
    if (node.type() == pugi::node_element && without_prefix(node.name()) != "Extension")
      found.push_back({node.internal_object(), file_});
  }
  return found;
}

std::optional<std::string_view> Xml::find(const char* attribute) const {
  const pugi::xml_attribute found = pugi::xml_node(node_).attribute(attribute);
  return found.empty() ? std::nullopt : std::optional<std::string_view>(found.value());
}

std::string_view Xml::get(const char* attribute) const {
  const std::optional<std::string_view> found = find(attribute);
  check(found.has_value(), "it lacks the attribute '{}'", attribute);
  return *found;
}

std::string_view Xml::get(const char* attribute, std::string_view otherwise) const {
  return find(attribute).value_or(otherwise);
}

std::optional<double> Xml::find_number(const char* attribute) const {
  const std::optional<std::string_view> found = find(attribute);
  return found ? std::optional(to_number(*found)) : std::nullopt;
}

double Xml::number(const char* attribute) const { return to_number(get(attribute)); }

double Xml::number(const char* attribute, double otherwise) const {
  return find_number(attribute).value_or(otherwise);
}

double Xml::to_number(std::string_view text) const {
  text = trim_space(text);
  const std::optional<double> number = parse_scalar<double>(text.substr(text.starts_with('+')));
  if (!number) reject(fmt::format("expected a number, but found {}", excerpt(text)));
  return *number;
}

// Spaces part the items. One that holds a space is in quotes, and a quote within it is \".
std::vector<std::string> Xml::items() const {
  std::vector<std::string> items;
  for (std::string_view rest = trim_space(text()); !rest.empty(); rest = trim_space(rest)) {
    std::string& item = items.emplace_back();
    if (rest.front() != '"') {
      item = rest.substr(0, rest.find_first_of(" \t\r\n"));
      rest.remove_prefix(item.size());
      continue;
    }
    for (rest.remove_prefix(1); !rest.starts_with('"'); rest.remove_prefix(1)) {
      check(!rest.empty(), "a quote is not closed");
      if (rest.starts_with("\\\"")) rest.remove_prefix(1);
      item += rest.front();
    }
    rest.remove_prefix(1);
  }
  const double stated = number("n", static_cast<double>(items.size()));
  check(stated == items.size(), "it has {} items, but n is {}", items.size(), stated);
  return items;
}

void Xml::reject(std::string_view why, ErrorCode code) const {
  const std::optional<std::string_view> own = find("name");
  fail(code, "line {}, {}{}: {}", line_at(*file_, pugi::xml_node(node_).offset_debug()),
       name().substr(0, 60), own ? " " + excerpt(*own) : "", why);
}

void Xml::refuse(std::string_view what) const {
  reject(fmt::format("{} is not supported", what), ErrorCode::Unsupported);
}

void Xml::refuse_value(const char* attribute) const {
  refuse(fmt::format("the {} {}", attribute, excerpt(get(attribute))));
}

}  // namespace tael::pmml
