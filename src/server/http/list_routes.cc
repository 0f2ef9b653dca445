// The routes that edit a decision's lists, apart from its versions.

#include "decision/engine/list_order.h"
#include "server/http/decision_replies.h"
#include "server/http/routes.h"

namespace tael::server::http {
namespace {

constexpr int64_t kListEntriesInPage = 1000;

void edit_list(Exchange& exchange) {
  DecisionService& decisions = decisions_of(exchange);
  decisions.run_short_task([&exchange, deployment = decisions.engine().find(exchange.path.name),
                            author = author_of(exchange), replied = reply_later(exchange)] {
    decision::Reply reply;
    reply.status = attempt([&] {
      decision::ListEdit edit =
          read_list_order(exchange.request.body, *deployment, exchange.path.list);
      edit.by = author.text();
      JsonWriter json(reply.answer);
      json.begin_object().member("list", edit.list);
      json.member("added", edit.add.size()).member("removed", edit.remove.size());
      if (edit.expires != decision::ListEdit::kForever)
        json.member("expires", decision::format_timestamp(edit.expires));
      json.end_object();
      deployment->lists->apply(std::move(edit));
    });
    replied(std::move(reply));
  });
}

void show_list(Exchange& exchange) {
  const auto deployment = decisions_of(exchange).engine().find(exchange.path.name);
  const std::string& name = exchange.path.list;
  const decision::NamedList& list = *lists_named(*deployment, name).front();
  const decision::ListEdits& edits = deployment->lists->edits();
  const decision::ListMoment now = deployment->lists->now();
  JsonWriter json = exchange.json_reply();
  json.begin_object().member("list", name);
  if (const std::string entry = exchange.query("entry"); !entry.empty()) {
    const std::optional<bool> edited = edits.find(name, decision::Value::of_string(entry), now);
    json.member("entry", entry).member("listed", edited.value_or(list.contains(entry)));
    json.member("edited", edited.has_value()).end_object();
    return;
  }
  json.member("entries_in_file", list.size()).key("edits").begin_array();
  int64_t room = kListEntriesInPage;
  std::string last;
  edits.for_each(
      name, exchange.query("after"), now, [&](const std::string& entry, const auto& mark) {
        json.begin_object().member("entry", last = entry).member("listed", mark.is_added);
        json.member("since", decision::format_timestamp(mark.order.first));
        if (mark.expires != decision::ListEdit::kForever)
          json.member("expires", decision::format_timestamp(mark.expires));
        json.end_object();
        return --room > 0;
      });
  json.end_array();
  if (room == 0) json.member("after", last);
  json.end_object();
}

constexpr Route kListRoutes[] = {
    {"POST", "/v1/lists/{name}/{list}", Right::Admin, edit_list,
     "Add entries to a decision's list, or remove some, for every version", "ListEdit", "Object"},
    {"GET", "/v1/lists/{name}/{list}", Right::Admin, show_list,
     "The edits that are in force, or with ?entry= whether one entry is listed", "", "Object"},
};

}  // namespace

std::span<const Route> list_routes() { return kListRoutes; }

}  // namespace tael::server::http
