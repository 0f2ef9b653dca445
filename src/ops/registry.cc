#include "ops/accumulate.h"
#include "ops/attention.h"
#include "ops/category.h"
#include "ops/convolution.h"
#include "ops/couple.h"
#include "ops/custom.h"
#include "ops/delegate.h"
#include "ops/edited_lookup.h"
#include "ops/forest.h"
#include "ops/gather.h"
#include "ops/integer_linear.h"
#include "ops/lookup.h"
#include "ops/map.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/op.h"
#include "ops/pick.h"
#include "ops/range.h"
#include "ops/recurrent.h"
#include "ops/reduce.h"
#include "ops/reject.h"
#include "ops/scatter.h"
#include "ops/sort.h"
#include "ops/terms.h"
#include "ops/tokenize.h"
#include "ops/tokens.h"
#include "ops/top.h"
#include "ops/vocabulary.h"

namespace tael {

const OpDef& find_op(std::string_view name) {
  // clang-format off
  static constexpr const OpDef* kOps[] = {
      &kAccumulate,
      &kArgReduce,
      &kAttention,
      &kCombinationLookup,
      &kConcat,
      &kCountTerms,
      &kCouplePairs,
      &kCustom,
      &kDelegate,
      &kDepthwise,
      &kEditedLookup,
      &kExpand,
      &kForest,
      &kForestLeaves,
      &kGather,
      &kHashCategory,
      &kIntegerLinear,
      &kLayerNorm,
      &kLinear,
      &kLookup,
      &kLiveTokens,
      &kMap,
      &kMatMul,
      &kPick,
      &kPool,
      &kRange,
      &kRecurrent,
      &kReduce,
      &kRejectNan,
      &kReshape,
      &kScatter,
      &kSlice,
      &kSoftmax,
      &kSort,
      &kTokenize,
      &kTop,
      &kTranspose,
      &kUnfold,
      &kUnpackTokens,
      &kVocabulary,
  };
  // clang-format on
  for (const OpDef* op : kOps) {
    if (op->name == name) return *op;
  }
  fail(ErrorCode::Unsupported, "the operator '{}' is unknown to this version of Tael", name);
}

}  // namespace tael
