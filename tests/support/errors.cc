#include "support/errors.h"

#include "tael/error.h"

namespace tael::test {

testing::AssertionResult fails_with(std::string_view fragment, FunctionRef<void()> work) {
  try {
    work();
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(fragment) != std::string_view::npos)
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << "the message was: " << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace tael::test
