#pragma once

#include "serving/arena.h"
#include "serving/config/plan.h"

// Triton's ragged batches. The model takes the elements of a ragged input as one flat list, and
// further inputs, which the server makes, say where each request's elements end. Tael gives such a
// model one request at a time, since nothing proves that it keeps the requests of a batch apart.

namespace tael::serving {

// The tensor for a request whose source input has this shape. `batched` says whether the shape
// begins with the request's rows.
TensorView make_batch_input(const BatchInput& input, const Shape& source, bool batched,
                            Arena& memory);

// The shape for an output that is `shaped_like` an input: its own fixed extents, and the input's
// for the others. Throws InvalidArgument unless the model gave that many elements.
Shape scattered_shape(const TensorSpec& output, const Shape& source, const Shape& computed);

}  // namespace tael::serving
