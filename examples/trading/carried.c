/* Predicts from all the snapshots of an order book so far: carried model.onnx < book.csv */

#include <stdio.h>
#include <stdlib.h>
#include <tael/c_api.h>

enum { kBookValues = 20 }; /* Bid price and size, then ask price and size, at five levels. */

static void stop(const char* message) {
  fprintf(stderr, "%s\n", message);
  exit(1);
}

static void check(TaelStatus status) {
  if (status != TAEL_OK) stop(tael_last_error());
}

static int read_book(double* book) {
  for (int i = 0; i < kBookValues; ++i) {
    const int read = scanf("%lf,", &book[i]);
    if (read == EOF && i == 0) return 0;
    if (read != 1) stop("expected lines of 20 numbers");
  }
  return 1;
}

int main(int count, char** words) {
  const char* options[] = {"mode=carried", NULL};
  TaelModel* model;
  TaelStream* stream;
  if (count != 2 || scanf("%*[^\n]") == EOF) stop("usage: carried MODEL < BOOK.csv");
  check(tael_model_load(words[1], NULL, &model));
  check(tael_stream_create(model, options, &stream));

  double book[kBookValues];
  for (double last_mid = 0; read_book(book);) {
    const double mid = (book[0] + book[2]) / 2;
    float tick[kBookValues + 1];
    for (int i = 0; i < kBookValues; ++i) tick[i] = (float)book[i];
    tick[kBookValues] = last_mid == 0 ? 0 : (float)(mid - last_mid);
    last_mid = mid;

    TaelPrediction prediction;
    check(tael_stream_tick(stream, tick, kBookValues + 1, &prediction));
    printf("%.3f %.9g\n", mid, *(const float*)prediction.outputs[0].data);
    check(tael_stream_prepare(stream));
  }
  tael_stream_free(stream);
  tael_model_free(model);
  return 0;
}
