#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "dataplane/base/clock.h"
#include "dataplane/shared/name_samples.h"

namespace apilb {

// The few names that a pool's clients ask for most. An apiserver may show another certificate for
// each name, so fresh checks ask for these too, and the status warns of a backend that lacks one.
// It is a plain value that a reload hands over, and it reads no clock.
struct CommonNames {
  static constexpr size_t kCommon = 3;
  static constexpr size_t kTallied = 16;
  // Clients count as still asking for a name for this long.
  static constexpr Duration kLately = std::chrono::minutes(5);
  // Each count is halved this often, so that the names follow the clients.
  static constexpr Duration kHalfLife = std::chrono::hours(6);

  struct Name {
    std::string name;  // A host name, or the IP address that clients without one have dialled.
    NameTag tag = 0;
    uint64_t count = 0;
    Time asked_at = kLongAgo;
    Time served_at = kLongAgo;  // When a client that asked for it last went on to make a request.

    friend bool operator==(const Name&, const Name&) = default;
  };

  void Add(const std::vector<NameSamples::Sample>& samples, Time now);
  // The most frequent names, among those that have been asked for more than once.
  std::span<const Name> common() const;
  // Those of them that are not IP addresses, in alphabetical order.
  std::vector<std::string> hosts() const;

  // Names that have been served come first, so that junk cannot displace them, and then the most
  // frequent.
  std::vector<Name> tally;
  Time halved_at = kLongAgo;

  friend bool operator==(const CommonNames&, const CommonNames&) = default;
};

}  // namespace apilb
