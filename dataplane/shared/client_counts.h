#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <memory>

#include "dataplane/base/address.h"
#include "dataplane/base/counter.h"

namespace apilb {

// Counts connections by client, where a client is an IPv4 address or an IPv6 /64. The Crew owns it.
// Thread-safe and lock-free.
//
// The table has a fixed size. A client with connections takes one word, in the emptier of two
// buckets. A keyed hash chooses the buckets, so a client cannot pick an address that collides with
// another's.
class ClientCounts {
 public:
  enum class Outcome : uint8_t {
    kCounted,
    kOverLimit,
    kBucketsFull,  // This takes far more clients than the table is sized for.
  };

  // Sizes the table for about that many connections at once. `key` should be random.
  ClientCounts(uint32_t connections, uint64_t key);

  // Counts one more, unless the client has `limit` already.
  Outcome Add(const Address& client, uint32_t limit);
  // Undoes an Add that counted.
  void Remove(const Address& client);

 private:
  // The high bits are the client's fingerprint, and the low bits its count. A word with a count of
  // 0 is free.
  using Word = std::atomic_ref<uint64_t>;
  using Bucket = std::array<uint64_t, kCacheLine / sizeof(uint64_t)>;
  struct Location {
    uint64_t fingerprint;
    std::array<Bucket*, 2> buckets;
  };

  Location LocationOf(const Address& client);

  const uint64_t key_;
  const size_t size_;  // The number of buckets, a power of two.
  // From calloc, whose pages take no memory until a client is counted there.
  const std::unique_ptr<Bucket[], decltype(&std::free)> buckets_;
};

}  // namespace apilb
