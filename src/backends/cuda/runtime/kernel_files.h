#pragma once

#include <span>

namespace tael::cuda {

struct KernelFile {
  const char* name;
  const char* text;
};

// The files of kernels/ and ops/scalar_math.h, which the build embeds.
std::span<const KernelFile> kernel_files();

}  // namespace tael::cuda
