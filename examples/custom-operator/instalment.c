/* com.example.Instalment: the fixed payment that repays a loan.
 *
 *   input       float32 [batch, 3]: the amount, the yearly rate and the number of payments
 *   attribute   payments_per_year, an integer
 *   output      float32 [batch, 1]
 *
 * cc -O2 -shared -fPIC -I include examples/custom-operator/instalment.c -o instalment.so -lm */
#include <math.h>
#include <stddef.h>
#include <tael/custom_op.h>

enum { LOAN, PAYMENTS_PER_YEAR, INPUT_COUNT };

static const char* describe(const TaelOpCall* call) {
  if (call->input_count != INPUT_COUNT || call->output_count != 1)
    return "Instalment has one input and one output";
  const TaelOpTensor* loan = &call->inputs[LOAN];
  if (loan->type != TAEL_OP_FLOAT32 || loan->rank != 1 || loan->shape[0] != 3)
    return "Instalment takes rows of three float32: amount, rate and payments";
  const TaelOpTensor* frequency = &call->inputs[PAYMENTS_PER_YEAR];
  if (frequency->type != TAEL_OP_INT64 || frequency->rank != 0 ||
      *(const int64_t*)frequency->data < 1)
    return "payments_per_year must be a positive integer";

  call->outputs[0] = (TaelOpTensor){.type = TAEL_OP_FLOAT32, .rank = 1, .shape = {1}};
  return NULL;
}

static int32_t compute(const TaelOpCall* call) {
  const float* loan = call->inputs[LOAN].data;
  const double amount = loan[0];
  const double rate = (double)loan[1] / *(const int64_t*)call->inputs[PAYMENTS_PER_YEAR].data;
  const double payments = loan[2];
  if (!(payments >= 1)) return 1;

  float* instalment = call->outputs[0].data;
  *instalment = rate == 0 ? amount / payments : amount * rate / (1 - pow(1 + rate, -payments));
  return 0;
}

const TaelOp* tael_op(int32_t index) {
  static const char* const attributes[] = {"payments_per_year", NULL};
  static const TaelOp instalment = {
      .interface_version = TAEL_OP_INTERFACE,
      .domain = "com.example",
      .name = "Instalment",
      .version = 1,
      .attributes = attributes,
      .describe = describe,
      .compute = compute,
  };
  return index == 0 ? &instalment : NULL;
}
