// The engine file, with its checksums made right so that mutants get past them.

#include <cstring>

#include "base/hash.h"
#include "engine/engine_file.h"
#include "fuzz/run_graph.h"
#include "fuzz/targets.h"

namespace tael::test {
namespace {

// As docs/reference/engine-file.md lays it out, in words of 8 bytes.
void reseal(const Buffer& file) {
  constexpr size_t kHeaderWords = 5;
  constexpr size_t kSectionWords = 4;
  const std::span words(file.as<uint64_t>(), file.size() / 8);
  if (words.size() < kHeaderWords || words[4] > (words.size() - kHeaderWords) / kSectionWords)
    return;
  const size_t front_words = kHeaderWords + words[4] * kSectionWords;
  for (size_t at = kHeaderWords; at < front_words; at += kSectionWords)
    words[at + 3] = checksum(file.slice(words[at + 1], words[at + 2]).bytes());
  words[3] = file.size();
  words[1] = checksum(std::as_bytes(words.first(front_words).subspan(2)));
}

}  // namespace

void fuzz_engine(std::string_view bytes) {
  const Buffer file = Buffer::copy_of(std::as_bytes(std::span(bytes)));
  reseal(file);
  run_graph(read_engine_file(file));
}

}  // namespace tael::test
