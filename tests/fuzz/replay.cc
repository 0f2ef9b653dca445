// fuzz_replay TARGET MUTANTS FILE...: gives a fuzz target each file, then so many seeded mutants of
// each. Prints how many inputs it took and how many it refused.

#include <map>
#include <string>

#include <sys/resource.h>

#include "base/error.h"
#include "base/file.h"
#include "fuzz/targets.h"
#include "support/random.h"

namespace tael::test {
namespace {

const std::map<std::string_view, void (*)(std::string_view)> kTargets = {
    {"engine", fuzz_engine}, {"model", fuzz_model}, {"request", fuzz_request},
    {"rules", fuzz_rules},   {"table", fuzz_table}, {"tokenizer", fuzz_tokenizer},
};

void mutate(std::string& bytes, Random& random) {
  constexpr std::string_view kNumbers[] = {"0", "-1", "7", "2147483648", "1e999", "nan", ""};
  const auto anywhere = [&] { return static_cast<size_t>(random.between(0, std::ssize(bytes))); };
  const size_t at = anywhere();
  const size_t digit = std::min(bytes.find_first_of("0123456789", at), bytes.size());
  switch (random.between(0, 5)) {
    case 0: bytes.replace(at, 1, 1, static_cast<char>(random.bits())); break;
    case 1: bytes[at] = at < bytes.size() ? bytes[at] + random.between(-2, 2) : 0; break;
    case 2: bytes.erase(at, random.between(1, 16)); break;
    case 3: bytes.insert(at, bytes.substr(anywhere(), random.between(1, 32))); break;
    default: bytes.replace(digit, 1, kNumbers[random.between(0, std::size(kNumbers) - 1)]);
  }
}

}  // namespace
}  // namespace tael::test

int main(int count, char** words) {
  using namespace tael;
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
  const rlimit memory{1 << 30, 1 << 30};  // So that a mutant that asks for gigabytes is refused.
  setrlimit(RLIMIT_AS, &memory);
#endif
  test::insist(count > 3 && test::kTargets.contains(words[1]), "TARGET MUTANTS FILE...");
  int taken = 0;
  int refused = 0;
  for (const char* path : std::span(words, count).subspan(3)) {
    std::fprintf(stderr, "%s\n", path);
    const Buffer seed = read_file(path);
    test::Random random(seed.size());
    for (int mutant = 0; mutant <= std::atoi(words[2]); ++mutant) {
      std::string bytes(seed.text());
      for (int64_t left = mutant == 0 ? 0 : random.between(1, 3); left > 0; --left)
        test::mutate(bytes, random);
      try {
        test::kTargets.at(words[1])(bytes);
        ++taken;
      } catch (const Error& error) {
        test::insist(error.code() != ErrorCode::Internal, error.what());
        ++refused;
      }
    }
  }
  std::printf("%d %d\n", taken, refused);
}
