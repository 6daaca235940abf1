#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "dataplane/base/address.h"
#include "dataplane/base/clock.h"

namespace apilb {

enum class CheckMode : uint8_t { kHttps, kHttp, kTcp, kNone };

// Where PEM text or a token comes from. Empty if there is none.
struct CredentialSource {
  std::string file;  // Read again when it rotates.
  std::string data;  // Used when there is no file.

  bool empty() const { return file.empty() && data.empty(); }
  friend bool operator==(const CredentialSource&, const CredentialSource&) = default;
};

// How a pool's backends are probed, and when their clients are evicted. Each field is named for its
// flag.
struct CheckOptions {
  CheckMode mode = CheckMode::kHttps;
  std::string path = "/readyz";
  Duration interval = std::chrono::seconds(1);
  Duration connect_timeout = std::chrono::seconds(2);
  Duration timeout = std::chrono::seconds(10);
  int rise = 2;
  int fall = 2;

  std::string server_name = "kubernetes";
  CredentialSource ca;
  CredentialSource cert;
  CredentialSource key;
  CredentialSource token;
  std::string kubeconfig;  // A file that supplies whichever of the five above is not set.

  Duration evict_after = std::chrono::seconds(4);           // Zero is never.
  Duration evict_unready_after = std::chrono::seconds(30);  // Zero is never.

  // These two have no --check flag. They are copied from --source-addresses and --send-proxy.
  std::vector<Address> sources;
  bool send_proxy = false;

  bool late_credentials = false;

  // apilb sets this itself, with CheckMode::kTcp, for the probes of --extra-ports. They then find
  // out which ports speak TLS, and shake hands with those.
  bool detect_tls = false;

  friend bool operator==(const CheckOptions&, const CheckOptions&) = default;
};

}  // namespace apilb
