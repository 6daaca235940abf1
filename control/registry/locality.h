#pragma once

#include <cstdint>
#include <ctime>
#include <functional>
#include <optional>

#include "dataplane/base/address.h"

namespace apilb {

// The questions that a Registry asks about this host. None of them may block.
struct Locality {
  // Whether the address is one of this host's, whatever its port.
  std::function<bool(const Address&)> is_local;
  // Whether a connection to the address would reach one of apilb's own frontends.
  std::function<bool(const Address&)> is_frontend;
  // Whether a connection to the address would reach one of apilb's frontends or its admin port.
  std::function<bool(const Address&)> is_listener;
  // For an address of this host, returns the address to which the socket that accepts its
  // connections is bound. Returns nullopt if nothing listens, or if that cannot be found out.
  std::function<std::optional<Address>(const Address&)> listener_of = [](const Address&) {
    return std::nullopt;
  };
  // The time of day in Unix seconds, by which certificates are valid or not.
  std::function<int64_t()> date = [] { return std::time(nullptr); };
};

}  // namespace apilb
