#include "decision/rules/list_terms.h"

#include "decision/rules/exact.h"
#include "decision/rules/scratch.h"

namespace tael::decision {
namespace {

// Evaluates the body of a loop for one item after another. A derived feature that the body reads
// may have loops of its own at the same depth, so each loop puts back the item that it found there.
class LoopBody {
 public:
  LoopBody(const Term& loop, std::span<const Value> slots)
      : body_(loop.arguments[1]),
        slots_(slots),
        scratch_(Scratch::of_thread()),
        item_(scratch_.items[loop.slot]),
        outer_item_(item_) {}
  LoopBody(const LoopBody&) = delete;
  ~LoopBody() { item_ = outer_item_; }

  Value holds_for(const Value& item) {
    const Scratch::Temporaries temporaries(scratch_);
    item_ = item;
    return body_.evaluate(slots_);
  }

  Value item_for(const Value& item) {
    item_ = item;
    return evaluate_as_item(body_, slots_);
  }

 private:
  const Term& body_;
  std::span<const Value> slots_;
  Scratch& scratch_;
  Value& item_;
  const Value outer_item_;
};

// As in CEL, a list has no value if one of its steps has none. `step` adds what it gives.
template <class Things, class Step>
Value build_list(const Things& things, Step step) {
  std::vector<Value>* items = Scratch::of_thread().add_items(things.size());
  if (items == nullptr) return Value::unavailable();
  std::optional<Value> absent;
  for (const auto& thing : things) {
    const Value value = step(thing, *items);
    if (!value.is_present()) absent = absence_of(absent.value_or(Value()), value);
  }
  return absent.value_or(Value::of_list(*items));
}

Value evaluate_loop(const Term& term, std::span<const Value> items, std::span<const Value> slots) {
  LoopBody body(term, slots);
  if (term.kind == Term::Kind::Map) {
    return build_list(items, [&](const Value& item, std::vector<Value>& made) {
      return made.emplace_back(body.item_for(item));
    });
  }
  if (term.kind == Term::Kind::Filter) {
    return build_list(items, [&](const Value& item, std::vector<Value>& kept) {
      const Value holds = body.holds_for(item);
      if (holds == Value::of_bool(true)) kept.push_back(item);
      return holds;
    });
  }
  return find_settling(items, term.kind == Term::Kind::Exists,
                       [&](const Value& item) { return body.holds_for(item); });
}

Value evaluate_fold(const Term& term, std::span<const Value> items) {
  if (items.empty()) return term.constant;
  Value total = items[0];
  for (const Value& item : items.subspan(1)) {
    if (!total.is_present() || !item.is_present()) return {};
    total = term.within_range(term.function->apply(total, item));
  }
  return total;
}

Value evaluate_in_items(const Term& term, const Value& list, std::span<const Value> slots) {
  const Value sought = evaluate_as_item(term.arguments[1], slots);
  if (!sought.is_present() || !list.is_present()) return absence_of(sought, list);
  return find_settling(list.parts(), true, [&](const Value& item) {
    return item.is_present() ? Value::of_bool(are_same_items(item, sought)) : item;
  });
}

Value evaluate_on_list(const Term& term, std::span<const Value> slots) {
  const Value list = term.arguments[0].evaluate(slots);
  if (term.kind == Term::Kind::InItems) return evaluate_in_items(term, list, slots);
  if (!list.is_present()) return list;
  return term.kind == Term::Kind::Fold ? evaluate_fold(term, list.parts())
                                       : evaluate_loop(term, list.parts(), slots);
}

}  // namespace

Value evaluate_list_term(const Term& term, std::span<const Value> slots) {
  if (term.kind == Term::Kind::List) {
    return build_list(term.arguments, [&](const Term& entry, std::vector<Value>& items) {
      return items.emplace_back(evaluate_as_item(entry, slots));
    });
  }
  if (term.type == Type::List) return evaluate_on_list(term, slots);
  // The lists that lead to one plain value are not needed after it.
  const Scratch::Temporaries temporaries;
  return evaluate_on_list(term, slots);
}

}  // namespace tael::decision
