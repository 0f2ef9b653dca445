#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace pugi {
class xml_document;
struct xml_node_struct;
}  // namespace pugi

namespace tael::pmml {

// An element of an XmlFile, or none. Its errors give its line and its name.
class Xml {
 public:
  Xml() = default;
  explicit operator bool() const { return node_ != nullptr; }

  // Without the prefix of its namespace.
  std::string_view name() const;
  std::string_view text() const;

  // The first of this name, or none.
  Xml child(std::string_view name) const;
  Xml required_child(std::string_view name) const;
  std::vector<Xml> children(std::string_view name) const;
  // All but the extensions.
  std::vector<Xml> children() const;

  // These read attributes. One with no default throws InvalidModel if the attribute is absent.
  std::optional<std::string_view> find(const char* attribute) const;
  std::string_view get(const char* attribute) const;
  std::string_view get(const char* attribute, std::string_view otherwise) const;
  std::optional<double> find_number(const char* attribute) const;
  double number(const char* attribute) const;
  double number(const char* attribute, double otherwise) const;

  // A number that this element holds in some other way.
  double to_number(std::string_view text) const;
  // The items of an Array.
  std::vector<std::string> items() const;

  template <class... Args>
  void check(bool holds, fmt::format_string<Args...> format, Args&&... args) const {
    if (!holds) reject(fmt::vformat(format, fmt::make_format_args(args...)));
  }
  [[noreturn]] void reject(std::string_view why, ErrorCode code = ErrorCode::InvalidModel) const;
  // Throws Unsupported: for the thing described, or for the value that an attribute has.
  [[noreturn]] void refuse(std::string_view what) const;
  [[noreturn]] void refuse_value(const char* attribute) const;

 private:
  friend class XmlFile;
  Xml(pugi::xml_node_struct* node, const std::string_view* file) : node_(node), file_(file) {}

  pugi::xml_node_struct* node_ = nullptr;
  const std::string_view* file_ = nullptr;
};

// A parsed file. Entities of its own are left unexpanded, so it cannot reach any other file.
class XmlFile {
 public:
  static constexpr size_t kMostBytes = size_t{1} << 30;
  static constexpr int kMaxDepth = 500;

  // The text must outlive it.
  explicit XmlFile(std::string_view text);
  ~XmlFile();
  XmlFile(const XmlFile&) = delete;
  XmlFile& operator=(const XmlFile&) = delete;

  Xml root() const;

 private:
  std::string transcoded_;
  std::string_view text_;
  std::unique_ptr<pugi::xml_document> document_;
};

// "input" for "data:input".
std::string_view without_prefix(std::string_view name);

}  // namespace tael::pmml
