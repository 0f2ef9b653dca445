/* Tael for C99, and for any language that calls C: see docs/reference/c-api.md. It follows
 * tael/model.h and tael/stream.h. A model may be shared among threads; a session or a stream is one
 * thread's at a time, and keeps its model alive. */
#ifndef TAEL_C_API_H
#define TAEL_C_API_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef enum TaelStatus {
  TAEL_OK = 0,
  TAEL_INVALID_ARGUMENT = 1,
  TAEL_INVALID_MODEL = 2,
  TAEL_UNSUPPORTED = 3,
  TAEL_NOT_FOUND = 4,
  TAEL_IO = 5,
  TAEL_UNAVAILABLE = 6,
  TAEL_INTERNAL = 7
} TaelStatus;

/* Why this thread's last failed call failed. The text lasts until its next failure. */
const char* tael_last_error(void);

const char* tael_version(void);

enum {
  TAEL_BOOL = 0,
  TAEL_UINT8 = 1,
  TAEL_INT8 = 2,
  TAEL_UINT16 = 3,
  TAEL_INT16 = 4,
  TAEL_UINT32 = 5,
  TAEL_INT32 = 6,
  TAEL_UINT64 = 7,
  TAEL_INT64 = 8,
  TAEL_FLOAT16 = 9,
  TAEL_BFLOAT16 = 10,
  TAEL_FLOAT32 = 11,
  TAEL_FLOAT64 = 12,
  TAEL_STRING = 13 /* Each element is a TaelString. */
};

typedef struct TaelString {
  const char* data; /* Not ended by a zero. */
  size_t size;
} TaelString;

#define TAEL_MAX_RANK 8

/* Dense and row-major. */
typedef struct TaelTensor {
  int32_t type;
  int32_t rank;
  int64_t shape[TAEL_MAX_RANK];
  const void* data;
} TaelTensor;

/* Models. Options are "name=value" texts, ended by NULL; there may be none at all. */

typedef struct TaelModel TaelModel;

TaelStatus tael_model_load(const char* path, const char* const* options, TaelModel** model);
void tael_model_free(TaelModel* model);

/* Each gives a name, or NULL after the last. Where `about` is not NULL, it gets the type and the
 * shape, with -1 for an extent that varies. */
const char* tael_model_input(const TaelModel* model, size_t input, TaelTensor* about);
const char* tael_model_output(const TaelModel* model, size_t output, TaelTensor* about);

/* The names of an input's columns, and of a column's categories: NULL after the last. A tensor of
 * numbers holds a category's index. */
const char* tael_model_column(const TaelModel* model, size_t input, size_t column);
const char* tael_model_category(const TaelModel* model, size_t input, size_t column, size_t index);

/* The class that a column of an output stands for, or NULL. */
const char* tael_model_label(const TaelModel* model, size_t output, size_t column);

/* Sessions. */

typedef struct TaelSession TaelSession;

/* It points into the session, and lasts until its next call. */
typedef struct TaelPrediction {
  const TaelTensor* outputs;
  size_t output_count;
  const int64_t* failed_rows; /* Ascending. Their outputs are NaN or 0. */
  size_t failed_row_count;
} TaelPrediction;

TaelStatus tael_session_create(const TaelModel* model, int threads, TaelSession** session);
void tael_session_free(TaelSession* session);

/* Allocates nothing once it has seen a call as large. A bad row fails alone, under TAEL_OK. */
TaelStatus tael_session_run(TaelSession* session, const TaelTensor* inputs, size_t input_count,
                            TaelPrediction* prediction);

/* Why this row of the last call failed, or "". The text lasts until this is called again. */
const char* tael_session_failure(TaelSession* session, int64_t row);

/* Streams of ticks. On the CPU, tick, prepare and reset make no allocation, lock or system call
 * unless they fail. */

typedef struct TaelStream TaelStream;

TaelStatus tael_stream_create(const TaelModel* model, const char* const* options,
                              TaelStream** stream);
/* One with no ticks yet, which shares the other's weights. */
TaelStatus tael_stream_sibling(const TaelStream* other, TaelStream** stream);
void tael_stream_free(TaelStream* stream);

size_t tael_stream_tick_size(const TaelStream* stream);
/* As tael_model_output, for what a tick gives: the outputs that are not states. */
const char* tael_stream_output(const TaelStream* stream, size_t output, TaelTensor* about);

/* The prediction lasts until the next tick. A tick that fails does not count. */
TaelStatus tael_stream_tick(TaelStream* stream, const float* values, size_t count,
                            TaelPrediction* prediction);

/* Does the work for the next tick that does not need it. */
TaelStatus tael_stream_prepare(TaelStream* stream);
TaelStatus tael_stream_reset(TaelStream* stream);

/* 1 if the last prediction had a whole window of real ticks, and otherwise 0. */
int tael_stream_warm(const TaelStream* stream);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif /* TAEL_C_API_H */
