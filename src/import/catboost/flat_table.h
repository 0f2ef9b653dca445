#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include <flatbuffers/flatbuffers.h>

#include "base/buffer.h"
#include "base/error.h"
#include "import/document/byte_reader.h"

namespace tael::catboost {

// A table of a FlatBuffer, whose fields go by their place in its schema. Each field is verified as
// it is read. One that is absent is empty, or has its default.
class FlatTable {
 public:
  // The root of a copy of these bytes.
  explicit FlatTable(std::string_view bytes) : source_(std::make_shared<Source>(bytes)) {
    check(source_->verifier.VerifyOffset(0) != 0);
    open(flatbuffers::GetRoot<flatbuffers::Table>(source_->bytes.data()));
  }

  template <class T>
  T number(int field, T otherwise = 0) const {
    check(table_->VerifyField<T>(source_->verifier, offset(field), sizeof(T)));
    return table_->GetField<T>(offset(field), otherwise);
  }

  // The bytes of a string, or of a vector whose items have this size.
  std::string_view bytes(int field, size_t item_size = 1) const {
    const auto* vector = pointer<flatbuffers::Vector<uint8_t>>(field);
    if (vector == nullptr) return {};
    check(source_->verifier.VerifyVectorOrString(reinterpret_cast<const uint8_t*>(vector),
                                                 item_size));
    return {reinterpret_cast<const char*>(vector->Data()), vector->size() * item_size};
  }

  // Of numbers or structures.
  template <class T>
  std::vector<T> list(int field) const {
    const std::string_view all = bytes(field, sizeof(T));
    return ByteReader(all).take<T>(all.size() / sizeof(T));
  }

  // Throws if it is absent.
  FlatTable table(int field) const {
    FlatTable inner = *this;
    inner.open(pointer<flatbuffers::Table>(field));
    return inner;
  }

  std::vector<FlatTable> tables(int field) const {
    const std::string_view offsets = bytes(field, sizeof(flatbuffers::uoffset_t));
    std::vector<FlatTable> all;
    for (size_t at = 0; at < offsets.size(); at += sizeof(flatbuffers::uoffset_t)) {
      const size_t place = offsets.data() + at - source_->bytes.text().data();
      const size_t distance = source_->verifier.VerifyOffset(place);
      check(distance != 0);
      all.emplace_back(*this).open(
          reinterpret_cast<const flatbuffers::Table*>(source_->bytes.data() + place + distance));
    }
    return all;
  }

 private:
  struct Source {
    explicit Source(std::string_view text)
        : bytes(aligned_copy(text)),
          verifier(bytes.as<const uint8_t>(), bytes.size(), UINT32_MAX, kMostTables) {}
    Buffer bytes;
    flatbuffers::Verifier verifier;
  };

  static constexpr uint32_t kMostTables = 1 << 24;

  static void check(bool holds) { check_model(holds, "the file is truncated or damaged"); }
  static Buffer aligned_copy(std::string_view text) {
    check(text.size() < FLATBUFFERS_MAX_BUFFER_SIZE);
    return Buffer::copy_of(std::as_bytes(std::span(text)));
  }
  static flatbuffers::voffset_t offset(int field) { return flatbuffers::FieldIndexToOffset(field); }

  void open(const flatbuffers::Table* table) {
    check(table != nullptr && table->VerifyTableStart(source_->verifier));
    table_ = table;
  }

  template <class T>
  const T* pointer(int field) const {
    check(table_->VerifyOffset(source_->verifier, offset(field)));
    return table_->GetPointer<const T*>(offset(field));
  }

  std::shared_ptr<Source> source_;
  const flatbuffers::Table* table_ = nullptr;
};

}  // namespace tael::catboost
