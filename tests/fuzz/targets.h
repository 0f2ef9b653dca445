#pragma once

#include <cstdio>
#include <cstdlib>
#include <string_view>

// Each takes any bytes, and either returns or throws Error. Anything else is a fault.

namespace tael::test {

void fuzz_engine(std::string_view bytes);
void fuzz_model(std::string_view bytes);
void fuzz_request(std::string_view bytes);
void fuzz_rules(std::string_view bytes);
void fuzz_table(std::string_view bytes);
void fuzz_tokenizer(std::string_view bytes);

inline void insist(bool holds, const char* promise) {
  if (holds) return;
  std::fprintf(stderr, "broken promise: %s\n", promise);
  std::abort();
}

}  // namespace tael::test
