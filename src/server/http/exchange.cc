#include "server/http/exchange.h"

#include <fmt/core.h>

namespace tael::server::http {
namespace {

JsonDocument& this_threads_document() {
  thread_local JsonDocument document;
  return document;
}

}  // namespace

int http_status(Status::Code code) {
  switch (code) {
    case Status::Ok: return 200;
    case Status::InvalidArgument:
    case Status::AlreadyExists:
    case Status::Cancelled: return 400;
    case Status::Unauthenticated: return 401;
    case Status::Forbidden: return 403;
    case Status::NotFound: return 404;
    case Status::TooLarge: return 413;
    case Status::OverQuota: return 429;
    case Status::Unsupported: return 501;
    case Status::Unavailable: return 503;
    case Status::Internal: break;
  }
  return 500;
}

std::string Exchange::query(std::string_view name) const {
  std::string_view rest = request.target;
  net::take_item(rest, '?');
  std::string text;
  while (!rest.empty()) {
    std::string_view parameter = net::take_item(rest, '&');
    if (net::take_item(parameter, '=') == name) net::percent_decode(parameter, text);
  }
  return text;
}

const JsonValue& Exchange::parse_json(std::string_view text) {
  return this_threads_document().parse(text);
}

bool Exchange::acts_for_all_tenants() const {
  int tenant = 0;
  return service.access.keys.empty() ||
         frontend.authorize(request.headers, peer, Right::Admin, tenant).ok();
}

void Exchange::fail(const Status& status) {
  if (status.ok()) return;
  constexpr size_t kLongestMessage = 4096;  // It may quote a name of any length.
  reply.status = http_status(status.code);
  reply.content_type = kJsonType;
  reply.headers = status.code == Status::Unauthenticated ? "WWW-Authenticate: Bearer\r\n" : "";
  reply.retry_after = status.retry_after;
  if (status.retry_after > Duration::zero()) {
    using namespace std::chrono;
    reply.headers = fmt::format("Retry-After: {}\r\nRetry-After-Ms: {}\r\n",
                                ceil<seconds>(status.retry_after).count(),
                                ceil<milliseconds>(status.retry_after).count());
  }
  reply.body.clear();
  const std::string_view message = std::string_view(status.message).substr(0, kLongestMessage);
  json_reply().begin_object().member("error", message).end_object();
}

void Exchange::infer(FunctionRef<Encoder(InferCall&)> decode) {
  Encoder encode = nullptr;
  if (call_.start(with_terms(caller, request.headers), [&] { encode = decode(call_); }))
    return conclude(encode);
  net::clear_and_trim(request.body);  // The call has its own copy, and may wait long.
  next_step_ = [encode](Exchange& exchange) { exchange.conclude(encode); };
}

void Exchange::conclude(Encoder encode) {
  fail(call_.conclude([&] { encode(call_, reply); }));
}

std::function<void(Status)> Exchange::wait_for_status() {
  next_step_ = [](Exchange& exchange) { exchange.fail(exchange.awaited_); };
  return [this](Status status) {
    awaited_ = std::move(status);
    call_.wake();
  };
}

bool Exchange::run(const Step& step) {
  fail(attempt([&] { step(*this); }));
  this_threads_document().shrink();
  return next_step_ == nullptr;
}

void Exchange::clear() {
  reply.status = 200;
  reply.content_type = kJsonType;
  reply.headers.clear();
  reply.retry_after = {};
  net::clear_and_trim(reply.body);
}

}  // namespace tael::server::http
