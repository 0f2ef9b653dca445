// A line of text, and then the tokenizer.json or vocab.txt that is to split it.

#include "backends/reference/reference_backend.h"
#include "engine/runner.h"
#include "fuzz/targets.h"
#include "import/text/tokenizer_files.h"

namespace tael::test {

void fuzz_tokenizer(std::string_view bytes) {
  const std::string_view text = bytes.substr(0, bytes.find('\n'));
  const std::string_view file = bytes.substr(std::min(text.size() + 1, bytes.size()));
  const Tokenizer tokenizer = file.starts_with('{')
                                  ? read_tokenizer_json(Document::from_json(file).root(), {})
                                  : read_vocab_txt(file, text.size() % 2 == 0, {});
  Graph graph;
  const ValueId texts = graph.add_input("text", {DType::String, {Dim::symbol(kBatchSymbol)}});
  const auto rule = static_cast<CutRule>(text.size() % 4);
  graph.outputs.push_back({"ids", add_tokenize(graph, texts, tokenizer, 9, rule).ids});
  const TensorView input = TensorView::of(&text, {1});
  Runner(std::make_shared<const Engine>(graph, *make_reference_backend())).run({&input, 1});
}

}  // namespace tael::test
