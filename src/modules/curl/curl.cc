// Sources that speak HTTP, through libcurl, which resolves names, pools connections and speaks
// HTTP/2 without blocking.

#include <algorithm>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include <curl/curl.h>

#include "base/error.h"
#include "base/module.h"
#include "base/strings.h"
#include "connectors/source_client.h"

namespace tael {
namespace {

using Kind = SourceResponse::Kind;

struct Transfer {
  SourceRequest request;
  SourceClient::Responded responded;
  std::string received;
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle{curl_easy_init(), curl_easy_cleanup};
};

size_t receive(const char* bytes, size_t /*one*/, size_t count, std::string* received) {
  if (received->size() + count > SourceResponse::kLargest) return 0;
  received->append(bytes, count);
  return count;
}

Kind kind_of_status(long status) {
  if (status == 204 || status == 404) return Kind::Absent;
  if (status >= 200 && status < 300) return Kind::Found;
  const bool blames_the_values = status == 400 || status == 413 || status == 414 || status == 422;
  return blames_the_values ? Kind::Unusable : Kind::Failed;
}

SourceResponse response_of(Transfer& transfer, CURLcode result) {
  if (result == CURLE_WRITE_ERROR)
    return {Kind::Unusable, "the reply is larger than " + format_bytes(SourceResponse::kLargest)};
  if (result != CURLE_OK) return {Kind::Failed, curl_easy_strerror(result)};
  long status = 0;
  curl_easy_getinfo(transfer.handle.get(), CURLINFO_RESPONSE_CODE, &status);
  const Kind kind = kind_of_status(status);
  return {kind, kind == Kind::Found ? std::move(transfer.received)
                                    : fmt::format("it answered with the status {}", status)};
}

class CurlSource final : public SourceClient {
 public:
  explicit CurlSource(SourceSettings settings) : settings_(std::move(settings)) {
    for (const char* usual : {"Accept: application/json", "Content-Type: application/json"}) {
      const std::string_view name(usual, std::string_view(usual).find(':') + 1);
      const auto has_name = [&](std::string_view line) {
        return equal_ignoring_case(line.substr(0, name.size()), name);
      };
      if (std::ranges::none_of(settings_.headers, has_name)) settings_.headers.emplace_back(usual);
    }
    for (const std::string& line : settings_.headers)
      headers_.reset(curl_slist_append(headers_.release(), line.c_str()));
    curl_multi_setopt(multi_.get(), CURLMOPT_MAX_TOTAL_CONNECTIONS, long{settings_.connections});
    curl_multi_setopt(multi_.get(), CURLMOPT_MAXCONNECTS, long{settings_.connections});
    thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
  }

  ~CurlSource() override {
    thread_.request_stop();
    curl_multi_wakeup(multi_.get());
    thread_.join();
    for (const auto& [handle, transfer] : active_) curl_multi_remove_handle(multi_.get(), handle);
  }

  void call(SourceRequest request, Responded responded) override {
    auto transfer = std::make_unique<Transfer>();
    transfer->request = std::move(request);
    transfer->responded = std::move(responded);
    configure(*transfer);
    const std::lock_guard lock(mutex_);
    arrived_.push_back(std::move(transfer));
    curl_multi_wakeup(multi_.get());
  }

 private:
  // No redirect is followed, and the environment's proxies are passed over, so a call reaches only
  // the hosts that the settings name.
  void configure(Transfer& transfer) {
    const auto set = [&](CURLoption option, auto value) {
      curl_easy_setopt(transfer.handle.get(), option, value);
    };
    const auto set_pem = [&](CURLoption option, std::string& text) {
      curl_blob blob{text.data(), text.size(), CURL_BLOB_NOCOPY};
      if (!text.empty()) set(option, &blob);
    };
    set(CURLOPT_URL, (settings_.url + transfer.request.text).c_str());
    set(CURLOPT_PROXY, settings_.proxy.c_str());
    set(CURLOPT_NOPROXY, "");
    set(CURLOPT_HTTPHEADER, headers_.get());
    set(CURLOPT_USERAGENT, "tael");
    set(CURLOPT_ACCEPT_ENCODING, "");
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_TIMEOUT_MS,
        long{std::chrono::ceil<std::chrono::milliseconds>(settings_.timeout).count()});
    set(CURLOPT_WRITEFUNCTION, receive);
    set(CURLOPT_WRITEDATA, &transfer.received);
    if (transfer.request.body) set(CURLOPT_POSTFIELDS, transfer.request.body->c_str());
    set_pem(CURLOPT_CAINFO_BLOB, settings_.authority);
    if (!settings_.authority.empty()) set(CURLOPT_CAPATH, nullptr);
    set_pem(CURLOPT_SSLCERT_BLOB, settings_.certificate);
    set_pem(CURLOPT_SSLKEY_BLOB, settings_.key);
  }

  void run(const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      std::unique_lock lock(mutex_);
      std::vector<std::unique_ptr<Transfer>> arrived = std::exchange(arrived_, {});
      lock.unlock();
      for (std::unique_ptr<Transfer>& transfer : arrived) {
        CURL* handle = transfer->handle.get();
        curl_multi_add_handle(multi_.get(), handle);
        active_[handle] = std::move(transfer);
      }
      int count = 0;
      curl_multi_perform(multi_.get(), &count);
      while (const CURLMsg* ended = curl_multi_info_read(multi_.get(), &count)) {
        const std::unique_ptr<Transfer> transfer =
            std::move(active_.extract(ended->easy_handle).mapped());
        SourceResponse response = response_of(*transfer, ended->data.result);
        curl_multi_remove_handle(multi_.get(), transfer->handle.get());
        transfer->responded(std::move(response));
      }
      curl_multi_poll(multi_.get(), nullptr, 0, 60'000, nullptr);
    }
  }

  SourceSettings settings_;
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers_{nullptr,
                                                                       curl_slist_free_all};
  std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> multi_{curl_multi_init(),
                                                               curl_multi_cleanup};
  std::map<CURL*, std::unique_ptr<Transfer>> active_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Transfer>> arrived_;
  std::jthread thread_;
};

class Libcurl final : public Curl {
 public:
  Libcurl() { curl_global_init(CURL_GLOBAL_DEFAULT); }

  std::unique_ptr<SourceClient> open_source(const SourceSettings& settings) const override {
    return std::make_unique<CurlSource>(settings);
  }
};

}  // namespace
}  // namespace tael

TAEL_EXPORT_MODULE(tael::Curl, tael::Libcurl)
