#include "server/grpc/connection.h"

#include <algorithm>
#include <map>

#include <google/protobuf/stubs/logging.h>
#include <nghttp2/nghttp2.h>

#include "server/grpc/call.h"
#include "server/protocol/broken_connection.h"

namespace tael::server::grpc {
namespace {

using namespace std::chrono_literals;

constexpr uint32_t kMostCalls = 1024;
constexpr uint32_t kCallWindow = 1 << 20;
constexpr int32_t kConnectionWindow = 8 << 20;
// A client whose deadlines pass cancels calls as quickly as it makes them. nghttp2's own limit, a
// thousand and then 33 a second, would close its connection just when the server is busiest.
constexpr uint64_t kCancellationsAtOnce = 100'000;
constexpr uint64_t kCancellationsASecond = 10'000;
constexpr Duration kCheckEvery = 200ms;
constexpr Duration kLongestStall = 30s;  // For a call whose peer opens no window for its replies.

// nghttp2 copies them.
std::vector<nghttp2_nv> to_nghttp2(const HeaderList& headers) {
  const auto bytes = [](std::string_view text) {
    return reinterpret_cast<uint8_t*>(const_cast<char*>(text.data()));
  };
  std::vector<nghttp2_nv> list;
  list.reserve(headers.size());
  for (const auto& [name, value] : headers)
    list.push_back({bytes(name), bytes(value), name.size(), value.size(), NGHTTP2_NV_FLAG_NONE});
  return list;
}

std::string_view as_text(const uint8_t* bytes, size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

class GrpcConnection final : public net::Connection {
 public:
  GrpcConnection(net::EventLoop& loop, net::Transport socket, Frontend& frontend)
      : Connection(loop, std::move(socket)),
        frontend_(frontend),
        peer_(transport()),
        idle_until_(loop.time() + frontend.limits.receive_time) {
    start_session();
    set_deadline(loop.time() + kCheckEvery);
  }

  // The notice lets the calls that are on their way arrive before the last one is named.
  void drain() override {
    draining_ = true;
    if (!has_heard_) idle_until_ = loop().time();  // Nothing can be sent before a TLS handshake.
    nghttp2_submit_shutdown_notice(session());
    set_deadline(loop().time() + kCheckEvery);
    resume();
  }

  void turn_away() override {
    turned_away_ = true;
    draining_ = true;
  }

 private:
  // An HTTP/2 stream, and the call that it carries.
  struct Channel {
    Channel(Frontend& frontend, net::EventLoop& loop, UploadBudget::Share& upload,
            Call::MakeWaker make_waker)
        : call(frontend, loop, upload, std::move(make_waker)), last_sent(loop.time()) {}

    Call call;
    size_t unacknowledged = 0;  // Bytes for which the peer's window has not been reopened.
    bool responding = false;
    TimePoint last_sent;
  };

  nghttp2_session* session() const { return session_.get(); }

  Channel* find(int32_t id) {
    const auto found = channels_.find(id);
    return found == channels_.end() ? nullptr : &found->second;
  }

  // No exception may pass through nghttp2, which is written in C.
  template <auto kHandler, class... Arguments>
  static int call_back(nghttp2_session* /*session*/, Arguments... arguments, void* self) {
    try {
      (static_cast<GrpcConnection*>(self)->*kHandler)(arguments...);
      return 0;
    } catch (const std::exception&) {
      return NGHTTP2_ERR_CALLBACK_FAILURE;
    }
  }

  void start_session() {
    using Frame = const nghttp2_frame*;
    using Bytes = const uint8_t*;
    nghttp2_session_callbacks* callbacks = nullptr;
    nghttp2_option* options = nullptr;
    nghttp2_session* made = nullptr;
    if (nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&options) == 0) {
      nghttp2_session_callbacks_set_on_begin_headers_callback(
          callbacks, call_back<&GrpcConnection::on_headers_begun, Frame>);
      nghttp2_session_callbacks_set_on_header_callback(
          callbacks,
          call_back<&GrpcConnection::on_header, Frame, Bytes, size_t, Bytes, size_t, uint8_t>);
      nghttp2_session_callbacks_set_on_data_chunk_recv_callback(
          callbacks, call_back<&GrpcConnection::on_data, uint8_t, int32_t, Bytes, size_t>);
      nghttp2_session_callbacks_set_on_frame_recv_callback(
          callbacks, call_back<&GrpcConnection::on_frame, Frame>);
      nghttp2_session_callbacks_set_on_frame_send_callback(
          callbacks, call_back<&GrpcConnection::on_frame_sent, Frame>);
      nghttp2_session_callbacks_set_on_stream_close_callback(
          callbacks, call_back<&GrpcConnection::on_channel_closed, int32_t, uint32_t>);
      nghttp2_option_set_no_auto_window_update(options, 1);
      nghttp2_option_set_no_closed_streams(options, 1);
      nghttp2_option_set_stream_reset_rate_limit(options, kCancellationsAtOnce,
                                                 kCancellationsASecond);
      nghttp2_session_server_new2(&made, callbacks, this, options);
    }
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);
    if (made == nullptr) throw std::bad_alloc();
    session_.reset(made);

    const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, kMostCalls},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, kCallWindow}};
    nghttp2_submit_settings(made, NGHTTP2_FLAG_NONE, settings, std::size(settings));
    nghttp2_session_set_local_window_size(made, NGHTTP2_FLAG_NONE, 0, kConnectionWindow);
  }

  static bool opens_call(const nghttp2_frame* frame) {
    return frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST;
  }

  void on_headers_begun(const nghttp2_frame* frame) {
    if (!opens_call(frame)) return;
    const int32_t id = frame->hd.stream_id;
    channels_.try_emplace(id, frontend_, loop(), upload_, [this, id] {
      return [this, id, alive = shared_from_this()] {
        touched_.push_back(id);
        resume();
      };
    });
  }

  void on_header(const nghttp2_frame* frame, const uint8_t* name, size_t name_size,
                 const uint8_t* value, size_t value_size, uint8_t /*flags*/) {
    if (Channel* channel = find(frame->hd.stream_id); channel != nullptr && opens_call(frame))
      channel->call.add_header(as_text(name, name_size), as_text(value, value_size));
  }

  void on_data(uint8_t /*flags*/, int32_t id, const uint8_t* bytes, size_t size) {
    nghttp2_session_consume_connection(session(), size);  // One slow call holds up no other.
    if (Channel* channel = find(id)) {
      channel->call.add_input(as_text(bytes, size));
      channel->unacknowledged += size;
    }
  }

  void on_frame(const nghttp2_frame* frame) {
    // The handshake is done. Clients connect ahead of their first call, which may be long in
    // coming.
    if (frame->hd.type == NGHTTP2_SETTINGS && !std::exchange(is_established_, true) && !draining_)
      idle_until_ = loop().time() + frontend_.limits.idle_time;
    Channel* channel = find(frame->hd.stream_id);
    if (channel == nullptr || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
      return;
    if (opens_call(frame) && turned_away_) {
      channel->call.fail(
          {Status::Unavailable,
           fmt::format("the server has its limit of {} connections", frontend_.limits.connections),
           1s});
    }
    if (opens_call(frame)) channel->call.begin(peer_);
    if ((frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0) channel->call.end_input();
    touched_.push_back(frame->hd.stream_id);
  }

  // Once the status has gone, the peer need send no more.
  void on_frame_sent(const nghttp2_frame* frame) {
    const int32_t id = frame->hd.stream_id;
    if (frame->hd.type == NGHTTP2_HEADERS && (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0 &&
        nghttp2_session_get_stream_remote_close(session(), id) == 0)
      nghttp2_submit_rst_stream(session(), NGHTTP2_FLAG_NONE, id, NGHTTP2_NO_ERROR);
  }

  void on_channel_closed(int32_t id, uint32_t /*error*/) {
    channels_.erase(id);
    idle_until_ = loop().time() + frontend_.limits.idle_time;
  }

  size_t on_input(std::string_view bytes) override {
    if (is_congested()) return 0;
    has_heard_ |= !bytes.empty();
    const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
    if (!bytes.empty() && nghttp2_session_mem_recv(session(), data, bytes.size()) < 0)
      nghttp2_session_terminate_session(session(), NGHTTP2_PROTOCOL_ERROR);
    pump();
    return bytes.size();
  }

  // Moves every call on as far as it can go, and writes the frames that result.
  void pump() {
    do {
      for (const int32_t id : std::exchange(touched_, {})) {
        if (Channel* channel = find(id)) advance(id, *channel);
      }
      const uint8_t* frames = nullptr;
      ssize_t size = 0;
      while (!is_congested() && (size = nghttp2_session_mem_send(session(), &frames)) > 0)
        output() += as_text(frames, size);
      if (size < 0) return close();
    } while (!touched_.empty());
    if (nghttp2_session_want_read(session()) == 0 && nghttp2_session_want_write(session()) == 0)
      close_when_sent();
  }

  void advance(int32_t id, Channel& channel) {
    Call& call = channel.call;
    call.advance();
    if (call.wants_input() && channel.unacknowledged > 0)
      nghttp2_session_consume_stream(session(), id, std::exchange(channel.unacknowledged, 0));
    if (call.output().empty() && !call.has_ended()) return;
    if (std::exchange(channel.responding, true)) {
      nghttp2_session_resume_data(session(), id);
      return;
    }
    HeaderList headers{{":status", std::to_string(call.http_status())},
                       {"content-type", "application/grpc"},
                       {"grpc-accept-encoding", "identity,deflate,gzip"}};
    if (call.http_status() == 405) headers.emplace_back("allow", "POST");
    // With no message, the status goes in the headers. Only then may a client's policy retry.
    const bool status_only = call.output().empty();
    if (status_only) std::ranges::move(call.trailers(), std::back_inserter(headers));
    const nghttp2_data_provider body{.source = {.ptr = &channel}, .read_callback = read_output};
    const std::vector<nghttp2_nv> list = to_nghttp2(headers);
    nghttp2_submit_response(session(), id, list.data(), list.size(), status_only ? nullptr : &body);
  }

  static ssize_t read_output(nghttp2_session* session, int32_t id, uint8_t* room, size_t size,
                             uint32_t* flags, nghttp2_data_source* source, void* self) try {
    auto& connection = *static_cast<GrpcConnection*>(self);
    Channel& channel = *static_cast<Channel*>(source->ptr);
    Call& call = channel.call;
    if (!call.wants_input() && !call.output().empty()) connection.touched_.push_back(id);
    size = call.output().copy(reinterpret_cast<char*>(room), size);
    call.consume_output(size);
    channel.last_sent = connection.loop().time();
    if (!call.output().empty() || !call.has_ended())
      return size > 0 ? static_cast<ssize_t>(size) : ssize_t{NGHTTP2_ERR_DEFERRED};

    *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
    const HeaderList trailers = call.trailers();
    const std::vector<nghttp2_nv> list = to_nghttp2(trailers);
    nghttp2_submit_trailer(session, id, list.data(), list.size());
    return static_cast<ssize_t>(size);
  } catch (const std::exception&) {
    return NGHTTP2_ERR_CALLBACK_FAILURE;
  }

  void on_deadline() override {
    const TimePoint now = loop().time();
    if (channels_.empty() && now > idle_until_) {
      if (!is_established_ || said_goodbye_) return close();
      draining_ = true;  // GOAWAY tells a call that is just on its way that it may be sent again.
    }
    for (auto& [id, channel] : channels_) {
      if (channel.call.output().empty()) channel.last_sent = now;
      if (now - channel.last_sent > kLongestStall) {
        nghttp2_submit_rst_stream(session(), NGHTTP2_FLAG_NONE, id, NGHTTP2_ENHANCE_YOUR_CALM);
        channel.last_sent = now;
      }
      channel.call.check_progress(now, draining_);
      touched_.push_back(id);
    }
    if (draining_ && !std::exchange(said_goodbye_, true)) {
      nghttp2_submit_goaway(session(), NGHTTP2_FLAG_NONE,
                            nghttp2_session_get_last_proc_stream_id(session()), NGHTTP2_NO_ERROR,
                            nullptr, 0);
    }
    set_deadline(now + kCheckEvery);
    pump();
  }

  void on_end_of_input() override { close(); }

  void on_close() override {
    log_if_broken(transport());
    channels_.clear();
  }

  Frontend& frontend_;
  const Peer peer_;
  UploadBudget::Share upload_{frontend_.uploads};
  std::map<int32_t, Channel> channels_;
  std::vector<int32_t> touched_;  // The channels that may have something to do.
  TimePoint idle_until_;
  bool has_heard_ = false;
  bool is_established_ = false;
  bool draining_ = false;
  bool said_goodbye_ = false;
  bool turned_away_ = false;
  std::unique_ptr<nghttp2_session, void (*)(nghttp2_session*)> session_{nullptr,
                                                                        nghttp2_session_del};
};

}  // namespace

net::Network::ConnectionFactory serve(Frontend& frontend) {
  google::protobuf::SetLogHandler(nullptr);  // It would write a line for each damaged message.
  return [&frontend](net::EventLoop& loop, net::Transport transport) {
    return std::make_unique<GrpcConnection>(loop, std::move(transport), frontend);
  };
}

}  // namespace tael::server::grpc
