#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "base/buffer.h"

namespace tael::onnx {

// The files beside a model that hold its weights. Each is mapped once.
class ExternalData {
 public:
  explicit ExternalData(const std::string& model_path) : model_path_(model_path) {}

  // The `size` bytes that a tensor's "location", "offset" and "length" point to. Throws for a
  // location that leaves the model's folder, by its name or through a link.
  Buffer read(const std::map<std::string, std::string>& entries, int64_t size);

 private:
  const Buffer& open(const std::string& location);

  std::filesystem::path model_path_;
  std::map<std::string, Buffer> files_;
};

}  // namespace tael::onnx
