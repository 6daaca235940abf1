#pragma once

#include <memory>
#include <optional>
#include <utility>

#include "healthcheck/channel.h"

namespace apilb {

// A backend as Channels see it, in simulated time. A test changes its members at any moment.
struct FakeBackend {
  class FakeChannel;

  explicit FakeBackend(const Time& clock) : now(clock) {}
  OpenChannel opener();

  const Time& now;
  bool frozen = false;  // Nothing comes on any connection, until it thaws.
  std::optional<Outcome::Kind> connect_failure;
  Duration handshake_time = std::chrono::milliseconds(5);
  Duration answer_time = std::chrono::milliseconds(1);
  int status = 200;
  int status_with_credentials = 200;
  bool trickles = false;  // One byte comes for whoever asks next.

  int connects = 0;
  int requests = 0;
  int open_channels = 0;
};

class FakeBackend::FakeChannel final : public Channel {
 public:
  FakeChannel(FakeBackend& backend, bool anonymous) : backend_(backend), anonymous_(anonymous) {
    ++backend_.open_channels;
  }
  ~FakeChannel() override { --backend_.open_channels; }

  void Get(const std::string& /*path*/, size_t /*max_body*/) override {
    ++backend_.requests;
    Start(/*asks=*/true);
  }
  void Handshake() override { Start(/*asks=*/false); }
  bool busy() const override { return busy_; }
  bool connected() const override { return connected_; }
  bool TakeProgress() override { return std::exchange(backend_.trickles, false); }

  std::optional<Outcome> TakeOutcome() override {
    if (!busy_ || backend_.frozen) return std::nullopt;
    if (!connected_ && backend_.connect_failure) {
      busy_ = false;
      return Outcome{.kind = *backend_.connect_failure, .cause = "as the test says"};
    }
    if (!connected_) {
      if (backend_.now < since_ + backend_.handshake_time) return std::nullopt;
      since_ += backend_.handshake_time;
      connected_ = true;
    }
    if (asks_ && backend_.now < since_ + backend_.answer_time) return std::nullopt;
    busy_ = false;
    if (!asks_) return Outcome();
    return Outcome{.status = anonymous_ ? backend_.status : backend_.status_with_credentials};
  }

 private:
  void Start(bool asks) {
    if (!connected_) ++backend_.connects;
    busy_ = true;
    asks_ = asks;
    since_ = backend_.now;
  }

  FakeBackend& backend_;
  const bool anonymous_;
  bool busy_ = false;
  bool asks_ = false;
  bool connected_ = false;
  Time since_;
};

inline OpenChannel FakeBackend::opener() {
  return [this](const Address&, CheckMode, const std::shared_ptr<const Credentials>& credentials) {
    return std::make_unique<FakeChannel>(*this, credentials->anonymous());
  };
}

}  // namespace apilb
