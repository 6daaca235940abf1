#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "dataplane/shared/evidence.h"

namespace apilb {

// Tells how a TLS handshake ended from how much the client sends after the backend's first flight.
// One that refuses the certificate sends at most an alert. One that accepts it sends a Finished,
// and then a request. Each call returns the fate if that settles it, which happens once.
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

  int16_t sent_ = 0;  // Negative while a second ClientHello is still coming.
  bool pending_ = false;
};

}  // namespace apilb
