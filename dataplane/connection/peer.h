#pragma once

#include <cerrno>
#include <cstdint>
#include <string_view>

#include "dataplane/connection/context.h"
#include "dataplane/kernel/kernel.h"

namespace apilb {

// A connection's socket to its client or to a backend, with the requests that are pending on it.
// Asking for what is already pending does nothing.
class Peer {
 public:
  Peer() = default;
  explicit Peer(int socket, bool failed = false) : socket_(socket), failed_(failed) {}

  int socket() const { return socket_; }
  // The kernel reports a failure only once, and a failed socket then reads like one that sent FIN.
  bool failed() const { return failed_; }
  bool has_input_request() const { return input_ != Input::kNone; }
  bool receiving() const { return input_ == Input::kReceiving || input_ == Input::kCancelling; }
  // Receiving, and not being cancelled.
  bool receiving_on() const { return input_ == Input::kReceiving; }
  bool awaiting_room() const { return awaiting_room_; }

  void Receive(Context& context) { Read(context, Request::kReceive, Input::kReceiving); }
  void AwaitBytes(Context& context) { Read(context, Request::kReadable, Input::kAwaitingBytes); }

  void StopReceiving(Context& context) {
    if (input_ != Input::kReceiving) return;
    input_ = Input::kCancelling;
    context.kernel.Cancel(socket_);
  }

  void AwaitRoom(Context& context) {
    if (awaiting_room_) return;
    awaiting_room_ = true;
    context.kernel.Submit(Request::kWritable, socket_, context.slot);
  }

  // To be called with each of the socket's completions.
  void Note(const Completion& done) {
    if (done.request == Request::kWritable) {
      awaiting_room_ = false;
    } else if (done.last) {
      input_ = Input::kNone;
      if (done.request == Request::kReceive) Check(done.result);
    }
  }

  // Takes the result of a call on the socket, and returns how many bytes that moved.
  size_t Check(int result) {
    if (result >= 0) return result;
    if (result != -EAGAIN && result != -ECANCELED) failed_ = true;
    return 0;
  }

  // Polls for a failure, unless a pending input request is going to report it.
  void CheckForError(Context& context) {
    if (!failed_ && !has_input_request()) Check(context.kernel.TakeError(socket_));
  }

 private:
  enum class Input : uint8_t { kNone, kReceiving, kCancelling, kAwaitingBytes };

  void Read(Context& context, Request request, Input input) {
    if (input_ != Input::kNone) return;
    input_ = input;
    context.kernel.Submit(request, socket_, context.slot);
  }

  int socket_ = -1;
  Input input_ = Input::kNone;
  bool awaiting_room_ = false;
  bool failed_ = false;
};

// Whether a completion says that its socket has nothing more to read.
inline bool EndsInput(const Completion& done) {
  return done.request == Request::kReceive && done.last && done.result != -ECANCELED;
}

// The bytes that a completion carries.
inline std::string_view BytesOf(const Completion& done) {
  if (done.request != Request::kReceive || done.result <= 0) return {};
  return {done.bytes, static_cast<size_t>(done.result)};
}

}  // namespace apilb
