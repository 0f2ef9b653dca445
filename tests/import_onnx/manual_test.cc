#include <cstdlib>

#include <gtest/gtest.h>

#include "base/file.h"
#include "import/onnx/operators.h"

namespace tael {
namespace {

constexpr std::string_view kBegin = "<!-- generated from src/import/onnx/operators.cc -->\n";
constexpr std::string_view kEnd = "<!-- end of the generated part -->";

TEST(OnnxManual, ListsTheOperatorsThatTheCodeHas) {
  const std::string path = "docs/reference/onnx.md";
  const std::string manual(read_file(path).text());
  const size_t begin = manual.find(kBegin);
  const size_t end = manual.find(kEnd);
  ASSERT_TRUE(begin < end && end != std::string::npos);
  const std::string current =
      manual.substr(0, begin + kBegin.size()) + onnx::operator_table() + manual.substr(end);

  if (std::getenv("TAEL_UPDATE_DOCS") != nullptr) {
    OutputFile file(path);
    file.write(current);
    file.commit();
  }
  EXPECT_EQ(read_file(path).text(), current)
      << "To bring it up to date: TAEL_UPDATE_DOCS=1 build/bin/import_onnx_tests";
}

}  // namespace
}  // namespace tael
