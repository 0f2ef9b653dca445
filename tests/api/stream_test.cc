#include "tael/stream.h"

#include <atomic>
#include <mutex>

#include <dlfcn.h>
#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "conformance/allocation_count.h"
#include "support/errors.h"
#include "tael/c_api.h"

static std::atomic<int64_t> locks_taken;

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool kSanitized = true;
#else
constexpr bool kSanitized = false;

extern "C" int pthread_mutex_lock(pthread_mutex_t* mutex) {
  static const auto real =
      reinterpret_cast<int (*)(pthread_mutex_t*)>(dlsym(RTLD_NEXT, "pthread_mutex_lock"));
  ++locks_taken;
  return real(mutex);
}
#endif

namespace tael {
namespace {

constexpr const char* kTradingModel = "examples/trading/model.onnx";

std::vector<float> book(const Stream& stream, int tick) {
  std::vector<float> values(stream.tick_size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = 1 + 0.01F * ((tick * 7 + i * 3) % 11);
  return values;
}

float first_value(std::span<const TensorView> outputs) { return outputs[0].values<float>()[0]; }

// Whether `work` returns true in a process that any system call but its exit would kill.
template <class Work>
bool holds_without_system_calls(Work work) {
  const pid_t child = fork();
  if (child == 0) {
    sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                           BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
                           BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
                           BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_THREAD)};
    const sock_fprog filter{std::size(rules), rules};
    prctl(PR_SET_DUMPABLE, 0);
    const bool confined = prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
                          prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
    _exit(confined && work() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

TEST(Stream, ATickMakesNoAllocationLockOrSystemCall) {
  if (kSanitized) GTEST_SKIP() << "sanitizers make calls of their own";
  if (!holds_without_system_calls([] { return true; })) GTEST_SKIP() << "the kernel has no seccomp";
  ASSERT_FALSE(holds_without_system_calls([] { return getppid() > 0; }));
  std::mutex mutex;
  const int64_t locks_before = locks_taken;
  mutex.lock();
  mutex.unlock();
  ASSERT_GT(locks_taken, locks_before);

  const Model model = Model::load(kTradingModel);
  for (const StreamOptions& options : {StreamOptions{.window = 32}, {StreamMode::Carried}}) {
    Stream stream(model, options);
    const std::vector<float> values = book(stream, 0);
    EXPECT_TRUE(holds_without_system_calls([&] {
      const int64_t before = test::allocation_count() + locks_taken;
      for (int tick = 0; tick < 100; ++tick) {
        stream.tick(values);
        if (tick % 2 == 0) stream.prepare();
        if (tick == 50) stream.reset();
      }
      return test::allocation_count() + locks_taken == before;
    }));
  }
}

TEST(Stream, SiblingsAreApartAndABadTickDoesNotCount) {
  Stream first(Model::load(kTradingModel), {.window = 3});
  first.tick(book(first, 9));
  Stream second = first.sibling();
  first.reset();
  for (int tick = 0; tick < 5; ++tick) {
    EXPECT_TRUE(test::fails_with("values, not 2", [&] { second.tick(std::vector(2, 0.0F)); }));
    const std::span<const TensorView> outputs = first.tick(book(first, tick));
    const float expected = first_value(outputs);
    first.prepare();
    EXPECT_EQ(first_value(outputs), expected);
    EXPECT_EQ(first_value(second.tick(book(first, tick))), expected);
    EXPECT_EQ(second.warm(), tick >= 2);
  }
}

TEST(CApi, AStreamGivesWhatASessionDoesAndOutlivesItsModel) {
  TaelModel* model = nullptr;
  ASSERT_EQ(tael_model_load(kTradingModel, nullptr, &model), TAEL_OK);
  TaelTensor input{};
  EXPECT_STREQ(tael_model_input(model, 0, &input), "book");
  EXPECT_EQ(tael_model_input(model, 1, nullptr), nullptr);
  TaelSession* session = nullptr;
  TaelStream* stream = nullptr;
  const char* const options[] = {"mode=carried", nullptr};
  ASSERT_EQ(tael_session_create(model, 1, &session), TAEL_OK);
  ASSERT_EQ(tael_stream_create(model, options, &stream), TAEL_OK);
  tael_model_free(model);

  const size_t size = tael_stream_tick_size(stream);
  const std::vector<float> values(2 * size, 1.5F);
  input.shape[0] = 1;
  input.shape[1] = 2;
  input.data = values.data();
  TaelPrediction whole{};
  TaelPrediction ticked{};
  ASSERT_EQ(tael_session_run(session, &input, 1, &whole), TAEL_OK);
  const int64_t allocations = test::allocation_count();
  for (int tick = 0; tick < 2; ++tick) tael_stream_tick(stream, values.data(), size, &ticked);
  tael_session_run(session, &input, 1, &whole);
  EXPECT_EQ(test::allocation_count(), allocations);
  ASSERT_EQ(ticked.output_count, 1);
  EXPECT_EQ(*static_cast<const float*>(ticked.outputs[0].data),
            *static_cast<const float*>(whole.outputs[0].data));

  input.rank = 99;
  EXPECT_EQ(tael_session_run(session, &input, 1, &whole), TAEL_INVALID_ARGUMENT);
  EXPECT_EQ(tael_stream_tick(stream, nullptr, size, &ticked), TAEL_INVALID_ARGUMENT);
  tael_stream_free(stream);
  tael_session_free(session);
}

TEST(CApi, WhatAFailedCallLeavesIsHarmless) {
  auto* model = reinterpret_cast<TaelModel*>(&locks_taken);
  EXPECT_EQ(tael_model_load(nullptr, nullptr, &model), TAEL_INVALID_ARGUMENT);
  ASSERT_EQ(model, nullptr);
  EXPECT_EQ(tael_model_input(model, 0, nullptr), nullptr);
  EXPECT_EQ(tael_model_output(model, 0, nullptr), nullptr);
  EXPECT_EQ(tael_model_column(model, 0, 0), nullptr);
  EXPECT_EQ(tael_model_category(model, 0, 0, 0), nullptr);
  EXPECT_EQ(tael_model_label(model, 0, 0), nullptr);
  TaelStream* stream = nullptr;
  EXPECT_EQ(tael_stream_create(model, nullptr, &stream), TAEL_INVALID_ARGUMENT);
  EXPECT_EQ(tael_stream_tick_size(stream), 0);
  EXPECT_EQ(tael_stream_output(stream, 0, nullptr), nullptr);
  EXPECT_EQ(tael_stream_warm(stream), 0);
  EXPECT_EQ(tael_stream_reset(stream), TAEL_INVALID_ARGUMENT);
}

TEST(CApi, FailuresHaveAStatusAndAMessage) {
  TaelModel* model = nullptr;
  EXPECT_EQ(tael_model_load("absent.json", nullptr, &model), TAEL_NOT_FOUND);
  EXPECT_TRUE(std::string_view(tael_last_error()).find("absent.json") != std::string_view::npos);
  for (const char* option : {"colour=red", "device", "missing=1x", "all_rounds=yes"}) {
    const char* const options[] = {option, nullptr};
    EXPECT_EQ(tael_model_load(kTradingModel, options, &model), TAEL_INVALID_ARGUMENT);
    EXPECT_TRUE(std::string_view(tael_last_error()).find(option) != std::string_view::npos);
    EXPECT_EQ(model, nullptr);
  }
}

}  // namespace
}  // namespace tael
