#pragma once

#include <gtest/gtest.h>

#include "backends/cuda/cuda_backend.h"
#include "engine/runner.h"
#include "support/graph_case.h"

namespace tael::cuda {

// Tests that skip without a GPU.
class OnGpu : public testing::Test {
 protected:
  void SetUp() override {
    try {
      backend_ = make_cuda_backend();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::Unavailable) throw;
      GTEST_SKIP() << error.what();
    }
  }

  std::shared_ptr<const Backend> backend_;
};

}  // namespace tael::cuda
