#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "dataplane/base/address.h"
#include "dataplane/base/clock.h"
#include "healthcheck/probe/channel.h"
#include "tests/fake/dice.h"

namespace apilb {

// The ways in which a backend fails clients while it answers its probes.
enum class Flaw : uint8_t {
  kNone,
  // Clients refuse these certificates, and apilb cannot hide that once a client has seen one.
  kExpired,
  kForeign,        // Another cluster's CA has issued it.
  kMisnamed,       // It lacks the endpoint's name and address.
  kExpiredByName,  // Only the one for the endpoint's name has expired.
  kUnseen,         // It has some fault that probes do not look for.
  // A replay or a hedge hides these.
  kAlerts,
  kResets,
  kIgnoresSome,
  kIgnoresClients,  // It answers only probes.
  kLosesLarge,
  kSlow,
};

inline constexpr int64_t kTlsDate = 1'800'000'000;  // The date in a TlsWorld, which stands still.
inline constexpr const char* kEndpointName = "api.example";
inline constexpr const char* kEndpointIp = "192.0.2.10";

// A backend that goes through the motions of TLS. Clients and probes meet the same flaw.
struct TlsBackend {
  // How a handshake goes. The answer comes after `delay`, which may be for ever.
  struct Reaction {
    enum class Kind : uint8_t { kCertificate, kAlert, kReset };
    Kind kind = Kind::kCertificate;
    Duration delay{};
  };

  Reaction React(bool from_probe, bool large, Dice& dice) const;
  // The certificate for a server name, which is empty for a client that dials an address.
  SeenCertificate CertificateFor(std::string_view server_name) const;
  // Whether a client that verifies the endpoint's name or address accepts that certificate.
  bool Satisfies(bool by_name) const;
  // Opens the Channel of a probe. The backend, `now` and `dice` must outlive it.
  std::unique_ptr<Channel> Open(const std::string& server_name, const Time& now, Dice& dice) const;

  Address address;
  int priority = 0;
  Flaw flaw = Flaw::kNone;
  int status = 200;  // What it answers to probes. It serves clients whatever that is.
  Duration load{};   // How long each handshake takes.
  bool refuses_odd_ciphers = false;  // This is no flaw: only some health checkers offer those.
};

}  // namespace apilb
