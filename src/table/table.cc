#include "table/table.h"

#include "base/status.h"
#include "table/formats.h"

namespace tael {

Table::Table(const RowSchema& schema, TableOptions options)
    : schema_(schema), options_(std::move(options)) {
  if (options_.currencies != 0) currencies_ = options_.currencies;
}

bool Table::read(Block& block) {
  if (!read_block(block)) return false;
  if (!currencies_) currencies_ = may_hold_money(block) ? first_currency(block) : 0;
  block.style.percent = options_.percent;
  block.style.currencies = *currencies_;
  block.style.yes_no = options_.yes_no;
  return true;
}

// Amounts in two currencies are not numbers of one kind, so only the first sign is taken for
// granted.
Currencies Table::first_currency(const Block& block) const {
  Currencies found = 0;
  // A record that cannot be parsed is refused in its turn.
  attempt([&] {
    const std::unique_ptr<RecordParser> parser = make_parser();
    parser->start(block);
    for (Record record; found == 0 && parser->next(record);) {
      if (record.is_empty_row || !record.problem.empty()) continue;
      for (size_t i = 0; i < columns_.sources.size() && found == 0; ++i) {
        const std::string_view cell = record.cells[columns_.sources[i]];
        if (schema_.fields()[i].takes_number() && currencies_in(cell) != 0 && is_number(cell))
          found = currencies_in(cell);
      }
    }
  });
  return found;
}

std::unique_ptr<BatchParser> Table::make_batch_parser() const {
  return make_record_gatherer(*this);
}

}  // namespace tael
