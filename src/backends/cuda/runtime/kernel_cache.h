#pragma once

#include <string>

#include "base/function_ref.h"

namespace tael::cuda {

// Compiled kernels on disk, which any number of threads and processes may share. It only saves
// time: a folder that cannot be written, or an entry that is damaged, is no error.
class KernelCache {
 public:
  // An empty name keeps nothing.
  explicit KernelCache(std::string folder) : folder_(std::move(folder)) {}

  // $TAEL_KERNEL_CACHE if it is set, else tael/kernels in the user's cache folder.
  static std::string default_folder();

  // What `compile` returned for exactly this text, now or earlier.
  std::string get(const std::string& text, FunctionRef<std::string()> compile) const;

 private:
  std::string folder_;
};

}  // namespace tael::cuda
