#pragma once

#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "decision/rules/expression.h"

namespace tael::decision {

// A node of a YAML file that knows its place. Every accessor throws InvalidModel, as
// "FILE:LINE:COLUMN: what was expected", for a node of another kind.
class Setting {
 public:
  static Setting parse(std::string_view yaml, const std::string& file);

  bool is_null() const { return kind_ == Kind::Null; }
  bool is_text() const { return kind_ == Kind::Text; }
  bool is_list() const { return kind_ == Kind::List; }
  bool is_map() const { return kind_ == Kind::Map; }

  // Its name in the map that holds it or, in a list, the list's name.
  const std::string& key() const { return key_; }
  std::string where() const;
  // Where a part of its text begins.
  SourcePlace place_of(std::string_view part) const;
  int32_t line() const { return place_.line; }

  const std::string& text() const;
  double number() const;
  bool boolean() const;
  int64_t duration() const;  // In microseconds, and above zero.
  // Only the second may give a list or an object.
  Expression expression(const Scope& scope, std::optional<Type> wanted = {}) const;
  Expression any_expression(const Scope& scope, std::optional<Type> wanted = {}) const;
  // The index of its text among these.
  size_t one_of(std::initializer_list<std::string_view> words) const;

  // Null counts as empty, for these two.
  std::span<const Setting> items() const;
  std::span<const Setting> entries() const;
  std::span<const Setting> one_or_more() const;

  // A misspelt setting must not pass for an absent one.
  void expect_keys(std::span<const std::string_view> known) const;
  void expect_keys(std::initializer_list<std::string_view> known) const {
    expect_keys(std::span(known.begin(), known.size()));
  }
  const Setting* find(std::string_view key) const;
  const Setting& require(std::string_view key) const;
  std::span<const Setting> entries_of(std::string_view key) const;

  template <class... Args>
  [[noreturn]] void reject(fmt::format_string<Args...> format, Args&&... args) const {
    fail(ErrorCode::InvalidModel, "{}: {}", where(),
         fmt::vformat(format, fmt::make_format_args(args...)));
  }

 private:
  friend class SettingBuilder;
  enum class Kind : uint8_t { Null, Text, List, Map };

  [[noreturn]] void reject_kind(std::string_view wanted) const;

  Kind kind_ = Kind::Null;
  bool is_quoted_ = false;
  std::string key_;
  std::string text_;
  std::vector<Setting> children_;
  SourcePlace place_;  // Of its key, if it has one.
  SourcePlace text_place_;
};

// "; did you mean 'x'?", or nothing.
std::string suggest(std::string_view word, std::span<const std::string> names);

}  // namespace tael::decision
