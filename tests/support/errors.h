#pragma once

#include <string_view>

#include <gtest/gtest.h>

#include "base/function_ref.h"

namespace tael::test {

// EXPECT_TRUE(fails_with("part of the message", [&] { ... }));
testing::AssertionResult fails_with(std::string_view fragment, FunctionRef<void()> work);

}  // namespace tael::test
