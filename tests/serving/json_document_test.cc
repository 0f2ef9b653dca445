#include <gtest/gtest.h>

#include "base/error.h"
#include "json/document.h"

namespace tael::serving {
namespace {

TEST(JsonDocument, AnEarlierTextCannotCompleteOneThatIsCutShort) {
  JsonDocument document;
  for (const std::string cut : {R"({"a": [{"b": 1})", R"({"a": {"b": 1})", "[[1]", "[[[1]]"}) {
    for (const char next : std::string_view(",]}:1")) {
      const std::string filler(cut.size() + 100, next);
      EXPECT_EQ(document.parse("[\"" + filler + "\"]").size(), 1);
      EXPECT_THROW(document.parse(cut), Error) << cut << next;
    }
  }
}

}  // namespace
}  // namespace tael::serving
