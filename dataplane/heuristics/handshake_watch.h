#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "dataplane/shared/evidence.h"

namespace apilb {

// Infers how a TLS handshake ended, without keys, from how many bytes the client sends after the
// backend's first answer. A client that refuses the certificate sends at most an alert. A client
// that accepts it sends a Finished message, and then a request.
//
// Each RelayObserver has one. The call that settles the handshake's fate returns that fate, and
// every other call returns nothing.
class HandshakeWatch {
 public:
  // The backend has answered a ClientHello. Without this call there is never a fate.
  void Begin() { pending_ = true; }
  bool pending() const { return pending_; }

  std::optional<Fate> OnClientBytes(std::string_view bytes);
  // The connection has outlived its first second.
  std::optional<Fate> OnKept();
  // A peer has ended the connection.
  std::optional<Fate> OnEnd();

 private:
  std::optional<Fate> Conclude(Fate fate);

  int16_t sent_ = 0;  // The client's bytes so far. Negative while a second ClientHello is arriving.
  bool pending_ = false;
};

}  // namespace apilb
