// Unpacks tables that are compressed with zstd.

#include <zstd.h>
#include <zstd_errors.h>

#include "base/error.h"
#include "base/module.h"
#include "table/modules.h"

namespace tael {
namespace {

class ZstdDecompressor : public Decompressor {
 public:
  ZstdDecompressor() {
    if (!context_) throw std::bad_alloc();
  }

  void unpack(std::string_view& packed, std::span<char>& room) override {
    ZSTD_inBuffer input{packed.data(), packed.size(), 0};
    ZSTD_outBuffer output{room.data(), room.size(), 0};
    const size_t result = ZSTD_decompressStream(context_.get(), &output, &input);
    if (ZSTD_getErrorCode(result) == ZSTD_error_frameParameter_windowTooLarge) {
      fail(ErrorCode::InvalidArgument,
           "the zstd data needs a window of more than 128 MiB; unpack it first, with zstd -d "
           "--long=31");
    }
    if (ZSTD_isError(result) != 0) {
      fail(ErrorCode::InvalidArgument, "the zstd data is damaged ({}); copy the file again",
           ZSTD_getErrorName(result));
    }
    packed.remove_prefix(input.pos);
    room = room.subspan(output.pos);
    is_between_frames_ = result == 0;
  }

  bool is_whole() const override { return is_between_frames_; }

 private:
  std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
  bool is_between_frames_ = false;
};

class Zstd : public ZstdModule {
  std::unique_ptr<Decompressor> make_decompressor() const override {
    return std::make_unique<ZstdDecompressor>();
  }
};

}  // namespace
}  // namespace tael

TAEL_EXPORT_MODULE(tael::ZstdModule, tael::Zstd)
