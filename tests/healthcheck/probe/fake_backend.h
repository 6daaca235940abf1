#pragma once

#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "healthcheck/probe/channel.h"

namespace apilb {

// A backend as Channels see it, in simulated time. A test changes its members at any moment.
struct FakeBackend {
  class FakeChannel;

  explicit FakeBackend(const Time& clock) : now(clock) {}
  OpenChannel opener();
  // Closes each detached connection that apilb has shut down, as a server does that runs.
  void ServeDetached() {
    std::erase_if(detached, [this](const Descriptor& socket) {
      char byte = 0;
      return !frozen && recv(socket.get(), &byte, 1, MSG_DONTWAIT) == 0;
    });
  }

  const Time& now;
  bool frozen = false;  // Nothing comes on any connection, until it thaws.
  bool drops_syns = false;
  bool drops_large_packets = false;
  bool fails_verification = false;
  int64_t certificate_expiry = 1000;
  std::optional<Outcome::Kind> connect_failure;
  Duration handshake_time = std::chrono::milliseconds(5);
  Duration answer_time = std::chrono::milliseconds(1);
  int status = 200;
  int status_with_credentials = 200;
  bool trickles = false;  // One byte comes for whoever asks next.
  Duration idle_timeout =
      std::chrono::hours(1000);  // It closes a connection that is idle this long.

  int connects = 0;
  int requests = 0;
  std::vector<Time> large_requests;
  int open_channels = 0;
  std::vector<Descriptor> detached;  // The backend's ends of the sockets that Detach has returned.
};

class FakeBackend::FakeChannel final : public Channel {
 public:
  FakeChannel(FakeBackend& backend, const Credentials& credentials)
      : backend_(backend), anonymous_(credentials.anonymous()), verifies_(!credentials.ca.empty()) {
    ++backend_.open_channels;
  }
  ~FakeChannel() override { --backend_.open_channels; }

  void Get(const std::string& /*path*/, size_t /*max_body*/) override {
    ++backend_.requests;
    Start(/*asks=*/true);
  }
  void Handshake() override { Start(/*asks=*/false); }
  void Knock() override { Handshake(); }
  void TryTls() override { Handshake(); }
  void SendLargeRequest() override {
    backend_.large_requests.push_back(backend_.now);
    large_ = true;
    Start(/*asks=*/false);
  }
  bool busy() const override { return busy_; }
  bool accepted() const override { return connected_ || !backend_.drops_syns; }
  bool connected() const override { return connected_; }
  bool TakeNewConnection() override {
    Connect();
    return std::exchange(is_new_, false);
  }
  SeenCertificate TakeCertificate() override {
    Connect();
    const int64_t expiry = std::exchange(expiry_, 0);
    return {.fingerprint = static_cast<uint64_t>(expiry), .expiry = expiry};
  }
  bool TakeProgress() override {
    return std::exchange(shook_hands_, false) || std::exchange(backend_.trickles, false);
  }

  std::optional<Outcome> TakeOutcome() override {
    if (!busy_ || backend_.frozen) return std::nullopt;
    if (!connected_ && failure()) {
      busy_ = false;
      return Outcome{.kind = *failure(), .cause = "as the test says"};
    }
    Connect();
    if (!connected_ || (large_ && backend_.drops_large_packets)) return std::nullopt;
    if (asks_ && backend_.now < since_ + backend_.answer_time) return std::nullopt;
    busy_ = shook_hands_ = false;
    if (!asks_) return Outcome();
    return Outcome{.status = anonymous_ ? backend_.status : backend_.status_with_credentials};
  }

  void WatchForClose() override { watched_ = true; }
  bool TakeClosed() override { return IdledOut() && std::exchange(watched_, false); }
  Descriptor Detach() override {
    std::array<int, 2> ends{};
    if (!connected_ || socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) != 0) return {};
    backend_.detached.emplace_back(ends[0]);
    return Descriptor(ends[1]);
  }

 private:
  bool IdledOut() const {
    return connected_ && !busy_ && backend_.now >= since_ + backend_.idle_timeout;
  }

  std::optional<Outcome::Kind> failure() const {
    return verifies_ && backend_.fails_verification ? Outcome::Kind::kUntrusted
                                                    : backend_.connect_failure;
  }

  void Connect() {
    if (!busy_ || connected_ || backend_.frozen || backend_.drops_syns || failure() ||
        backend_.now < since_ + backend_.handshake_time) {
      return;
    }
    since_ += backend_.handshake_time;
    connected_ = is_new_ = shook_hands_ = true;
    expiry_ = backend_.certificate_expiry;
  }

  void Start(bool asks) {
    if (IdledOut()) connected_ = false;
    if (!connected_) ++backend_.connects;
    watched_ = false;
    busy_ = true;
    asks_ = asks;
    since_ = backend_.now;
  }

  FakeBackend& backend_;
  const bool anonymous_;
  const bool verifies_;
  bool busy_ = false;
  bool asks_ = false;
  bool large_ = false;
  bool watched_ = false;
  bool connected_ = false;
  bool is_new_ = false;
  bool shook_hands_ = false;
  int64_t expiry_ = 0;
  Time since_;
};

inline OpenChannel FakeBackend::opener() {
  return [this](const Address&, CheckMode, const std::shared_ptr<const Credentials>& credentials) {
    return std::make_unique<FakeChannel>(*this, *credentials);
  };
}

}  // namespace apilb
