#include "backends/cuda/runtime/answers.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <thread>

#include "base/clock.h"
#include "base/error.h"

namespace tael::cuda {
namespace {

constexpr std::chrono::milliseconds kLongestSpin{2};
constexpr int kLooksBetweenClocks = 256;

// A nap is this fraction of the wait so far, which bounds both the delay that it adds to a call and
// the number of naps.
constexpr int kNapsInWait = 64;
constexpr std::chrono::microseconds kShortestNap{20};
constexpr std::chrono::milliseconds kLongestNap{1};

gpu::Word look(const gpu::Word& answer) { return __atomic_load_n(&answer, __ATOMIC_ACQUIRE); }

}  // namespace

void sleep_on_stream(CUstream stream, FunctionRef<bool()> is_done) {
  const TimePoint began = Clock::now();
  while (!is_done()) {
    const CUresult state = driver().cuStreamQuery(stream);
    if (state != CUDA_ERROR_NOT_READY) return check(state, "run the model on the GPU");
    std::this_thread::sleep_for(
        std::clamp<Duration>((Clock::now() - began) / kNapsInWait, kShortestNap, kLongestNap));
  }
}

uint32_t AnswerReader::take(const gpu::Word& answer) {
  const gpu::Word word = look(answer);
  return word >> 32 == tag_ ? static_cast<uint32_t>(word) : wait_for(answer);
}

uint32_t AnswerReader::wait_for(const gpu::Word& answer) {
  const auto deadline = Clock::now() + kLongestSpin;
  do {
    for (int looks = 0; looks < kLooksBetweenClocks; ++looks) {
      const gpu::Word word = look(answer);
      if (word >> 32 == tag_) return static_cast<uint32_t>(word);
    }
  } while (Clock::now() < deadline);

  sleep_on_stream(stream_, [&] { return look(answer) >> 32 == tag_; });
  const gpu::Word word = look(answer);
  if (word >> 32 != tag_) fail(ErrorCode::Internal, "the GPU's kernels ended without an answer");
  return static_cast<uint32_t>(word);
}

// Four words in two loads. Each word is aligned, and so is read whole.
bool AnswerReader::take_four_if_there(const gpu::Word* answers, void* out) const {
  using Wide [[gnu::vector_size(16)]] = uint64_t;
  const WordHalves first = *reinterpret_cast<const volatile WordHalves*>(answers);
  const WordHalves second = *reinterpret_cast<const volatile WordHalves*>(answers + 2);
  const WordHalves values = __builtin_shufflevector(first, second, 0, 2, 4, 6);
  const auto wrong =
      reinterpret_cast<Wide>(__builtin_shufflevector(first, second, 1, 3, 5, 7) ^ tag_);
  std::memcpy(out, &values, sizeof values);
  return (wrong[0] | wrong[1]) == 0;
}

void AnswerReader::read_words(const gpu::Word* answers, int64_t count, void* out) {
  constexpr int64_t kWordsInLine = 8;
  constexpr int64_t kWordsAhead = 32 * kWordsInLine;
  auto* const values = static_cast<uint32_t*>(out);
  if (count > kWordsInLine) {
    // The GPU's writes take each line from our cache. Once one is there, the next ones mostly are.
    take(answers[0]);
    for (int64_t i = kWordsInLine; i < std::min(count, kWordsAhead); i += kWordsInLine)
      __builtin_prefetch(answers + i);
  }
  int64_t done = 0;
  for (; done + 4 <= count; done += 4) {
    if (!take_four_if_there(answers + done, values + done))
      read_units<uint32_t>(answers + done, 4, values + done);
  }
  read_units<uint32_t>(answers + done, count - done, values + done);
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
  read_words(answers, count * gpu::answer_words(static_cast<int>(element_size)), out);
}

void AnswerReader::read_faults(const gpu::Word* answers, std::span<RowFault> faults) {
  for (RowFault& fault : faults) fault = std::min(fault, take(*answers++));
}

}  // namespace tael::cuda
