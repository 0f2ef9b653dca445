// The bytes of a timeline's head and pages. Stores keep them, so their form is fixed.
//
// A head is the next page's number, the time until which events are lost, the edges, the counts of
// its events and its pages, and then those
// pieces. A page is only pieces. Each piece begins with its flags, its time and its expiry. Those
// two, like a page's number and an event's delay in arriving, are differences from the last such.

#include "decision/features/timeline.h"

namespace tael::decision {
namespace {

enum PieceFlag : unsigned {
  kIsPage = 1,
  kHasId = 2,
  kHasNumbers = 4,  // An event's value, or a page's totals, unless all are zero.
  kHasText = 8,
  kHasArrival = 16,
  kHasCustomer = 32,
  kCameTwice = 64,
};

struct Previous {
  int64_t time = 0;
  int64_t expires = 0;
  int64_t page = 0;
  int64_t delay = 0;
};

void pack_step(int64_t number, int64_t& previous, Packer& packer) {
  packer.integer(number - std::exchange(previous, number));
}

void pack_event(const Event& event, Previous& previous, Packer& packer) {
  packer.count(kHasId | (event.value != 0 ? kHasNumbers : 0U) |
               (event.text.empty() ? 0U : kHasText) | (event.arrival != 0 ? kHasArrival : 0U) |
               (event.customer ? kHasCustomer : 0U) | (event.came_twice ? kCameTwice : 0U));
  pack_step(event.time, previous.time, packer);
  pack_step(event.expires, previous.expires, packer);
  packer.word(event.id);
  if (event.value != 0) packer.number(event.value);
  if (!event.text.empty()) packer.text(event.text);
  if (event.arrival != 0) pack_step(event.arrival - event.time, previous.delay, packer);
  if (event.customer) packer.word(*event.customer);
}

void unpack_event(uint64_t flags, Previous& previous, Unpacker& unpacker, Event& event) {
  event.time = previous.time += unpacker.integer();
  event.expires = previous.expires += unpacker.integer();
  event.id = unpacker.word();
  if (flags & kHasNumbers) event.value = unpacker.number();
  if (flags & kHasText) event.text = unpacker.text();
  if (flags & kHasArrival) event.arrival = event.time + (previous.delay += unpacker.integer());
  if (flags & kHasCustomer) event.customer = unpacker.word();
  event.came_twice = flags & kCameTwice;
}

void pack_summary(const Summary& summary, SummaryKind kind, bool has_numbers, Previous previous,
                  Packer& packer) {
  packer.count(summary.count);
  if (kind.holds == SummaryKind::Decayed) summary.decayed.pack(packer);
  if (kind.holds == SummaryKind::Ends) {
    for (const Event* end : {&summary.first, &summary.last}) pack_event(*end, previous, packer);
  }
  if (!has_numbers) return;
  summary.sum.pack(packer);
  summary.squares.pack(packer);
  packer.number(summary.least).number(summary.greatest);
}

void unpack_summary(SummaryKind kind, bool has_numbers, Previous previous, Unpacker& unpacker,
                    Summary& summary) {
  summary.count = static_cast<int64_t>(unpacker.count());
  if (kind.holds == SummaryKind::Decayed) summary.decayed.unpack(unpacker);
  if (kind.holds == SummaryKind::Ends) {
    for (Event* end : {&summary.first, &summary.last})
      unpack_event(unpacker.count(), previous, unpacker, *end);
  }
  summary.least = summary.greatest = 0;
  if (!has_numbers) return;
  summary.sum.unpack(unpacker);
  summary.squares.unpack(unpacker);
  summary.least = unpacker.number();
  summary.greatest = unpacker.number();
}

}  // namespace

Timeline::Timeline(std::string key, TimelineSource& source, std::string_view head)
    : key_(std::move(key)), kind_(kind_in_key(key_)), source_(&source) {
  if (head.empty()) return;
  Unpacker unpacker(head);
  next_page_ = unpacker.integer();
  lost_until_ = unpacker.integer();
  for (uint64_t left = unpacker.count(); left > 0; --left) edges_.push_back(unpacker.integer());
  constexpr size_t kRoomToAdd = 16;
  events_.reserve(std::min(unpacker.count(), head.size()) + kRoomToAdd);
  pages_.reserve(std::min(unpacker.count(), head.size()));
  unpack_pieces(unpacker, events_, pages_);
}

std::string Timeline::pack_head(std::span<const Piece> pieces) const {
  std::string bytes;
  Packer packer(bytes);
  packer.integer(next_page_).integer(lost_until_).count(edges_.size());
  for (const int64_t edge : edges_) packer.integer(edge);
  size_t pages = 0;
  for (const Piece& piece : pieces) pages += std::holds_alternative<Page>(piece) ? 1 : 0;
  packer.count(pieces.size() - pages).count(pages);
  return bytes + pack_pieces(pieces);
}

std::string Timeline::pack_pieces(std::span<const Piece> pieces) const {
  std::string bytes;
  bytes.reserve(32 * pieces.size());
  Packer packer(bytes);
  Previous previous;
  for (const Piece& piece : pieces) {
    const Page* page = std::get_if<Page>(&piece);
    if (page == nullptr) {
      pack_event(std::get<Event>(piece), previous, packer);
      continue;
    }
    const Summary& summary = page->summary;
    const bool has_numbers =
        kind_.holds == SummaryKind::Totals && (summary.least != 0 || summary.greatest != 0);
    packer.count(kIsPage | (page->first.second != 0 ? kHasId : 0U) |
                 (has_numbers ? kHasNumbers : 0U));
    pack_step(page->first.first, previous.time, packer);
    pack_step(page->expires, previous.expires, packer);
    if (page->first.second != 0) packer.word(page->first.second);
    pack_step(summary.latest_time, previous.time, packer);
    pack_step(page->number, previous.page, packer);
    pack_summary(summary, kind_, has_numbers, previous, packer.count(page->level));
  }
  return bytes;
}

void Timeline::unpack_pieces(Unpacker& unpacker, std::vector<Event>& events,
                             std::vector<Page>& pages) const {
  for (Previous previous; !unpacker.is_done();) {
    const uint64_t flags = unpacker.count();
    if (!(flags & kIsPage)) {
      unpack_event(flags, previous, unpacker, events.emplace_back());
      continue;
    }
    Page& page = pages.emplace_back();
    page.first.first = previous.time += unpacker.integer();
    page.expires = previous.expires += unpacker.integer();
    if (flags & kHasId) page.first.second = unpacker.word();
    page.summary.latest_time = previous.time += unpacker.integer();
    page.number = previous.page += unpacker.integer();
    page.level = static_cast<int>(unpacker.count());
    unpack_summary(kind_, flags & kHasNumbers, previous, unpacker, page.summary);
  }
}

}  // namespace tael::decision
