/* The C interface through which a shared library adds operators to ONNX models: see
 * docs/reference/custom-operators.md. A library needs only this header, and links nothing of
 * Tael's. */
#ifndef TAEL_CUSTOM_OP_H
#define TAEL_CUSTOM_OP_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TAEL_OP_INTERFACE 1
#define TAEL_OP_MAX_RANK 7
#define TAEL_OP_MAX_TENSORS 16 /* Of inputs with attributes, and of outputs. */

/* The element types, numbered as in tael/c_api.h. */
enum { TAEL_OP_INT32 = 6, TAEL_OP_INT64 = 8, TAEL_OP_FLOAT32 = 11, TAEL_OP_FLOAT64 = 12 };

/* One row of a tensor, without the batch axis, or the whole of a constant. Dense and row-major. */
typedef struct TaelOpTensor {
  int32_t type;
  int32_t rank;
  int64_t shape[TAEL_OP_MAX_RANK];
  void* data; /* Never written in an input. */
} TaelOpTensor;

/* The node's inputs come first, then its attributes in the order that the operator lists them:
 * floats as FLOAT32 and integers as INT64, of rank 0 for one and rank 1 for a list. */
typedef struct TaelOpCall {
  const TaelOpTensor* inputs;
  int32_t input_count;
  TaelOpTensor* outputs;
  int32_t output_count;
} TaelOpCall;

typedef struct TaelOp {
  int32_t interface_version; /* TAEL_OP_INTERFACE. */
  const char* domain;
  const char* name;
  int32_t version;               /* Engine files record it. Raise it whenever results change. */
  const char* const* attributes; /* Those that each node must have, ended by NULL. May be NULL. */

  /* Checks the inputs, of which only constants have data, and sets each output's type, rank and
   * shape. Returns NULL, or a message that lives as long as the library. */
  const char* (*describe)(const TaelOpCall* call);

  /* Writes the outputs of one row from its inputs alone. Many threads call it at once. Returns 0,
   * or anything else to fail this row. */
  int32_t (*compute)(const TaelOpCall* call);
} TaelOp;

/* What the library exports: its operator of this number, counting from 0, or NULL after the last.
 */
__attribute__((visibility("default"))) const TaelOp* tael_op(int32_t index);

#ifdef __cplusplus
}
#endif

#endif /* TAEL_CUSTOM_OP_H */
