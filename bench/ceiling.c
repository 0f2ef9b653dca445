// Prints what one core can do: GFLOP/s of float32 multiply-adds, and GB/s of reading a buffer of
// argv[1] bytes. Each is the best of several tries.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#ifdef __AVX512F__
enum { kVectorBytes = 64 };
#else
enum { kVectorBytes = 32 };
#endif
typedef float Vector __attribute__((vector_size(kVectorBytes)));

enum { kChains = 12, kTries = 7 };
static volatile float opaque = 1e-3F;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

static double multiply_adds(void) {
  const long steps = 1000000;
  const Vector factor = (Vector){} + opaque;
  Vector sums[kChains];
  for (int i = 0; i < kChains; ++i) sums[i] = factor + opaque;
  const double start = now();
  for (long step = 0; step < steps; ++step) {
#pragma GCC unroll 12
    for (int i = 0; i < kChains; ++i) sums[i] = sums[i] * factor + factor;
  }
  for (int i = 0; i < kChains; ++i) opaque = sums[i][0];
  return 2e-9 * steps * kChains * (kVectorBytes / sizeof(float)) / (now() - start);
}

static double reads(const Vector* buffer, long count) {
  const long passes = 1 + 1000000 / count;
  Vector sums[kChains] = {};
  const double start = now();
  for (long pass = 0; pass < passes; ++pass) {
    for (long at = 0; at < count; at += kChains) {
#pragma GCC unroll 12
      for (int i = 0; i < kChains; ++i) sums[i] += buffer[at + i];
    }
  }
  volatile float total = 0;
  for (int i = 0; i < kChains; ++i) total += sums[i][0];
  return 1e-9 * passes * count * kVectorBytes / (now() - start);
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const long count = (atol(argv[1]) / kVectorBytes / kChains + 1) * kChains;
  Vector* buffer = aligned_alloc(kVectorBytes, count * kVectorBytes);
  if (buffer == NULL) return 1;
  memset(buffer, 0x3C, count * kVectorBytes);
  double arithmetic = 0;
  double bandwidth = 0;
  for (int i = 0; i < kTries; ++i) {
    const double flops = multiply_adds();
    const double bytes = reads(buffer, count);
    if (flops > arithmetic) arithmetic = flops;
    if (bytes > bandwidth) bandwidth = bytes;
  }
  printf("%f %f\n", arithmetic, bandwidth);
  free(buffer);
  return 0;
}
