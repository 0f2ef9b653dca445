/* Times a stream: ticks MODEL MODE SECONDS PREPARE INTERVAL [LOAD_OPTION ...]. A tick starts at
 * most every INTERVAL microseconds. Prints the p50, p99 and p99.9 of a tick and the p50 of the work
 * between ticks, in microseconds, and then the prediction for a fixed tick. */

#include <stdio.h>
#include <stdlib.h>
#include <tael/c_api.h>
#include <time.h>

enum { kMostTicks = 1 << 20, kDistinctTicks = 256 };

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e6 + time.tv_nsec / 1e3;
}

static void check(TaelStatus status) {
  if (status == TAEL_OK) return;
  fprintf(stderr, "%s\n", tael_last_error());
  exit(1);
}

static int ascending(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

int main(int count, char** words) {
  static double ticks[kMostTicks], between[kMostTicks];
  if (count < 6) return 2;
  const char* options[] = {words[2], NULL};
  const int prepares = atoi(words[4]);
  const double interval = atof(words[5]);
  TaelModel* model;
  TaelStream* stream;
  check(tael_model_load(words[1], (const char* const*)words + 6, &model));
  check(tael_stream_create(model, options, &stream));
  const size_t size = tael_stream_tick_size(stream);
  float* values = malloc(kDistinctTicks * size * sizeof(float));
  for (size_t i = 0; i < kDistinctTicks * size; ++i) values[i] = 4 * drand48() - 2;

  TaelPrediction prediction;
  for (int i = 0; i < kDistinctTicks; ++i) {
    check(tael_stream_tick(stream, values + i * size, size, &prediction));
    check(tael_stream_prepare(stream));
  }
  const float score = *(const float*)prediction.outputs[0].data;

  int done = 0;
  double start = 0;
  for (const double end = now() + 1e6 * atof(words[3]); done < kMostTicks; ++done) {
    const double due = start + interval;
    do {
      start = now();
    } while (start < due);
    if (start > end && done > 0) break;
    check(tael_stream_tick(stream, values + done % kDistinctTicks * size, size, &prediction));
    const double answered = now();
    if (prepares) check(tael_stream_prepare(stream));
    ticks[done] = answered - start;
    between[done] = now() - answered;
  }
  qsort(ticks, done, sizeof(double), ascending);
  qsort(between, done, sizeof(double), ascending);
  printf("%f %f %f %f %.9g\n", ticks[done / 2], ticks[done * 99 / 100], ticks[done * 999 / 1000],
         between[done / 2], score);
  return 0;
}
