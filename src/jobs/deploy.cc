#include "jobs/deploy.h"

#include "api/backends.h"
#include "base/error.h"
#include "base/settings.h"
#include "base/strings.h"
#include "decision/engine/upload.h"
#include "net/http_client.h"

namespace tael::jobs {
namespace {

// Longer than a server waits for its replicas, so that its own message comes first.
constexpr auto kDeployPatience = std::chrono::minutes(15);

// In base64 these are just under the most JSON that a server reads.
constexpr int64_t kLargestUpload = 380 << 20;

std::string deploy_request(const DeployJob& job, const decision::Decision& decision) {
  const decision::Upload files = upload_of(decision, job.folder);
  int64_t bytes = 0;
  for (const decision::UploadedFile& file : files) bytes += std::ssize(file.bytes);
  if (bytes > kLargestUpload) {
    fail(
        ErrorCode::InvalidArgument,
        "the version has {} of files, and an upload at most {}: put them in a server's own folder, "
        "and post to /v1/decisions/{}/load",
        format_bytes(bytes), format_bytes(kLargestUpload), decision.name);
  }
  std::string body;
  JsonWriter json(body);
  json.begin_object().member("as", role_name(job.role));
  if (job.share != 0) json.member("share", job.share);
  if (job.is_new) json.member("new", true);
  write_upload(files, json.key("files"));
  json.end_object();
  return body;
}

[[noreturn]] void report_refusal(const net::HttpMessage& reply, size_t bytes) {
  std::string message = fmt::format("it answered with the status {}", reply.status);
  JsonDocument document;
  attempt([&] { message = document.parse(reply.body).require("error", "it").text(); });
  if (reply.status == 413) {
    message += fmt::format(". The upload is {}: raise the server's --http-max-input-size",
                           format_bytes(static_cast<int64_t>(bytes)));
  } else if (reply.status == 404 && message.starts_with("there is no decision")) {
    message += fmt::format(". Give its name there with {}, or add it with {}",
                           setting_name("--name"), setting_name("--new"));
  } else if (reply.status == 401) {
    message = "it needs an API key that it knows: put one in TAEL_API_KEY";
  }
  fail(reply.status >= 500 ? ErrorCode::Unavailable : ErrorCode::InvalidArgument,
       "the server refused: {}", message);
}

}  // namespace

Deployed deploy(const DeployJob& job) {
  net::Url url = net::Url::parse_http(job.url);
  if (job.key.find_first_of("\r\n") != job.key.npos)
    fail(ErrorCode::InvalidArgument, "the API key has a line break in it");
  const auto decision = decision::load_decision(job.folder, {make_backend({}), job.name});
  const std::string body = deploy_request(job, *decision);

  if (url.path.ends_with('/')) url.path.pop_back();
  url.path += fmt::format("/v1/decisions/{}/deploy", net::percent_encode(decision->name));
  std::vector<std::string> headers{"Content-Type: application/json"};
  if (!job.key.empty()) headers.push_back("Authorization: Bearer " + job.key);
  const auto tls =
      url.is_https() ? std::optional(net::TlsContext::for_client(job.tls)) : std::nullopt;
  const net::HttpMessage reply = net::fetch(
      url, tls ? &*tls : nullptr, format_request("POST", url, headers, body), kDeployPatience);
  if (reply.status != 200) report_refusal(reply, body.size());

  JsonDocument document;
  const JsonValue* proposal = document.parse(reply.body).find("proposal");
  return {decision->name, decision->version,
          proposal != nullptr && proposal->require("version", "it").text() == decision->version &&
              proposal->require("as", "it").text() == role_name(job.role)};
}

}  // namespace tael::jobs
