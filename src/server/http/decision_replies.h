#pragma once

#include "server/http/exchange.h"
#include "service/decision_service.h"

// What the routes of decisions, of their versions and of their lists share.

namespace tael::server::http {

// Throws NotFound if the server has none.
inline DecisionService& decisions_of(const Exchange& exchange) {
  return exchange.service.require_decisions();
}

// As http_status(), but an id that is taken is a conflict.
int decision_status(Status::Code code);

// The connection leaves the request and the reply alone until it is woken, so any thread may use
// them until it calls the result.
DecisionService::Replied reply_later(Exchange& exchange);

// The caller, as the log names whoever makes a change.
decision::Author author_of(const Exchange& exchange);

// Its versions, and the live one's inputs.
void write_deployment(const decision::Deployment& deployment, JsonWriter& json);

}  // namespace tael::server::http
