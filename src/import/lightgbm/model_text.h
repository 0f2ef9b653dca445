#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace tael::lightgbm {

// A run of `key=value` lines: the header, or one tree. Its errors give the line and the key.
class Section {
 public:
  explicit Section(size_t first_line = 1) : first_line_(first_line) {}

  void add(std::string_view line, size_t number);

  bool has(std::string_view key) const { return find(key) != nullptr; }
  std::string_view text(std::string_view key) const;

  // For double, int32_t and int64_t. Throws unless there are `count`; none need no line.
  template <class T>
  std::vector<T> numbers(std::string_view key, size_t count) const;

  // One integer from 0 to 2^31 - 1.
  int32_t count(std::string_view key) const;

 private:
  struct Line {
    std::string_view key;
    std::string_view value;
    size_t number;
  };
  const Line* find(std::string_view key) const;
  const Line& get(std::string_view key) const;

  size_t first_line_;
  std::vector<Line> lines_;
};

// The parts of a model file, as views of its text.
struct ModelText {
  Section header;
  std::vector<Section> trees;
  std::string_view categorical_feature;  // The training parameter: "3,4".
  std::string_view pandas_categorical;   // JSON.
};

// Throws InvalidModel for a file that is cut short.
ModelText split_model(std::string_view text);

}  // namespace tael::lightgbm
