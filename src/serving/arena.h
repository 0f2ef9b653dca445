#pragma once

#include <cstddef>
#include <memory>
#include <string_view>
#include <vector>

#include "ir/tensor.h"

namespace tael::serving {

// Memory that lasts until clear(). Once it has served a small request, another allocates nothing.
class Arena {
 public:
  // Neither zeroed, nor aligned for more than an element.
  std::byte* allocate(size_t bytes);
  MutableTensorView allocate(DType dtype, const Shape& shape);

  std::string_view copy(std::string_view text);
  // The characters of strings too.
  TensorView copy(const TensorView& tensor);

  void clear();

  size_t bytes_in_use() const { return in_use_; }

 private:
  using Block = std::unique_ptr<std::byte[]>;

  std::vector<Block> blocks_;  // For small pieces. The first is kept.
  size_t filled_ = 0;          // Of the last block.
  std::vector<Block> large_;
  size_t in_use_ = 0;
};

}  // namespace tael::serving
