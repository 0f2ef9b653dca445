#include "backends/cuda/runtime/answers.h"

#include <algorithm>
#include <chrono>
#include <cstring>

#include "base/error.h"

namespace tael::cuda {
namespace {

constexpr std::chrono::milliseconds kLongestSpin{2};
constexpr int kLooksBetweenClocks = 256;

gpu::Word look(const gpu::Word& answer) { return __atomic_load_n(&answer, __ATOMIC_ACQUIRE); }

}  // namespace

uint32_t AnswerReader::take(const gpu::Word& answer) {
  const gpu::Word word = look(answer);
  return word >> 32 == tag_ ? static_cast<uint32_t>(word) : wait_for(answer);
}

uint32_t AnswerReader::wait_for(const gpu::Word& answer) {
  const auto deadline = std::chrono::steady_clock::now() + kLongestSpin;
  do {
    for (int looks = 0; looks < kLooksBetweenClocks; ++looks) {
      const gpu::Word word = look(answer);
      if (word >> 32 == tag_) return static_cast<uint32_t>(word);
    }
  } while (std::chrono::steady_clock::now() < deadline);

  check(driver().cuStreamSynchronize(stream_), "run the model on the GPU");
  const gpu::Word word = look(answer);
  if (word >> 32 != tag_) fail(ErrorCode::Internal, "the GPU's kernels ended without an answer");
  return static_cast<uint32_t>(word);
}

template <class Unit>
void AnswerReader::read_units(const gpu::Word* answers, int64_t count, void* out) {
  for (int64_t index = 0; index < count; ++index) {
    const auto unit = static_cast<Unit>(take(answers[index]));
    std::memcpy(static_cast<Unit*>(out) + index, &unit, sizeof unit);
  }
}

void AnswerReader::read_elements(const gpu::Word* answers, int64_t count, size_t element_size,
                                 void* out) {
  if (element_size == 1) return read_units<uint8_t>(answers, count, out);
  if (element_size == 2) return read_units<uint16_t>(answers, count, out);
  read_units<uint32_t>(answers, count * gpu::answer_words(static_cast<int>(element_size)), out);
}

void AnswerReader::read_faults(const gpu::Word* answers, std::span<RowFault> faults) {
  for (RowFault& fault : faults) fault = std::min(fault, take(*answers++));
}

}  // namespace tael::cuda
