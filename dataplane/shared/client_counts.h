#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <memory>

#include "dataplane/base/address.h"
#include "dataplane/base/counter.h"

namespace apilb {

// How many connections each client has, in the sense of Network::OfClient. Thread-safe and
// lock-free.
//
// Its size is fixed. A client with connections takes one word, in the emptier of two buckets that a
// keyed hash chooses, so nobody can aim at another's place.
class ClientCounts {
 public:
  enum class Outcome : uint8_t {
    kCounted,
    kOverLimit,
    kNoPlace,  // Both buckets are full, which takes far more clients than it was made for.
  };

  // For about that many connections at once. `key` should be random.
  ClientCounts(uint32_t connections, uint64_t key);

  // Counts one more, unless the client has `limit` already.
  Outcome Add(const Address& client, uint32_t limit);
  // Undoes an Add that counted.
  void Remove(const Address& client);

 private:
  // A fingerprint above a count. It is free while the count is 0.
  using Word = std::atomic_ref<uint64_t>;
  using Bucket = std::array<uint64_t, kCacheLine / sizeof(uint64_t)>;
  struct Place {
    uint64_t fingerprint;
    std::array<Bucket*, 2> buckets;
  };

  Place PlaceOf(const Address& client);

  const uint64_t key_;
  const size_t size_;  // Of `buckets_`. It is a power of two.
  // From calloc, whose pages take no memory until a client is counted there.
  const std::unique_ptr<Bucket[], decltype(&std::free)> buckets_;
};

}  // namespace apilb
