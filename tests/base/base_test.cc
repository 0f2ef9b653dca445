#include <csignal>
#include <filesystem>
#include <vector>

#include <gtest/gtest.h>

#include "base/error.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/thread_pool.h"
#include "support/errors.h"
#include "support/scratch_folder.h"

namespace tael::test {
namespace {

namespace fs = std::filesystem;

int64_t count_files(const ScratchFolder& folder) {
  return std::distance(fs::directory_iterator(folder.path()), {});
}

#ifdef __x86_64__
TEST(Checksum, LeavesTheUpperHalvesOfTheRegistersUnused) {
  if (!__builtin_cpu_supports("avx512f")) GTEST_SKIP() << "only AVX-512 code left them in use";
  checksum(std::vector<std::byte>(10'000), 0);
  unsigned in_use = 0;
  asm volatile("xgetbv" : "=a"(in_use) : "c"(1) : "edx");
  EXPECT_EQ(in_use & 0x44, 0);  // The bits of AVX's halves and of AVX-512's.
}
#endif

TEST(OutputFile, LeavesTheOldFileUntilItCommits) {
  const ScratchFolder folder;
  const std::string path = folder.write("out.csv", "old");
  fs::permissions(path, fs::perms::owner_read | fs::perms::owner_write);
  OutputFile(path).write("abandoned");
  EXPECT_EQ(read_file(path).text(), "old");

  const Buffer mapped = map_file(path);
  OutputFile file(path);
  file.write("new");
  file.commit();
  EXPECT_EQ(read_file(path).text(), "new");
  EXPECT_EQ(mapped.text(), "old");
  EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_EQ(count_files(folder), 1);
}

TEST(OutputFile, LeavesNoOutputWhenKilled) {
  const ScratchFolder folder;
  const auto die_while_writing = [&] {
    OutputFile file(folder.path("out.csv"));
    file.write("half");
    raise(SIGKILL);
  };
  EXPECT_EXIT(die_while_writing(), testing::KilledBySignal(SIGKILL), "");
  EXPECT_FALSE(fs::exists(folder.path("out.csv")));
}

TEST(OutputFile, WritesThroughALink) {
  const ScratchFolder folder;
  fs::create_symlink(folder.write("target", "old"), folder.path("link"));
  OutputFile file(folder.path("link"));
  file.write("new");
  file.commit();
  EXPECT_EQ(read_file(folder.path("target")).text(), "new");
}

TEST(Files, SayWhatWentWrong) {
  const ScratchFolder folder;
  EXPECT_TRUE(fails_with("absent: No such file", [&] { map_file(folder.path("absent")); }));
  EXPECT_TRUE(fails_with("Is a directory", [&] { map_file(folder.path()); }));
  EXPECT_TRUE(fails_with("No space left", [] { OutputFile("/dev/full").write("x"); }));
  EXPECT_EQ(map_file(folder.write("empty", "")).size(), 0);
}

TEST(Buffer, RefusesWhatCannotBe) {
  EXPECT_TRUE(fails_with("more memory than", [] { Buffer::allocate(size_t{1} << 60); }));
  EXPECT_TRUE(fails_with("past the end", [] { Buffer::allocate(8).slice(4, SIZE_MAX); }));
}

TEST(ThreadPool, RunsEachIndexOnceAndOutlivesAFailure) {
  ThreadPool pool(4);
  EXPECT_TRUE(fails_with("task 7", [&] {
    pool.for_each(20, [](int64_t index, int) {
      if (index == 7) fail(ErrorCode::Internal, "task {}", index);
    });
  }));
  for (int round = 0; round < 2000; ++round) {
    std::vector<int> visits(round % 40);
    std::vector<int> by_worker(pool.size());
    pool.for_each(std::ssize(visits), [&](int64_t index, int worker) {
      ++visits[index];
      ++by_worker.at(worker);
    });
    ASSERT_EQ(visits, std::vector(visits.size(), 1));
  }
}

}  // namespace
}  // namespace tael::test
