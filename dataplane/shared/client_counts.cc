#include "dataplane/shared/client_counts.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <new>

namespace apilb {
namespace {

// Twice the most connections that there can be.
constexpr uint64_t kCountMask = (1 << 23) - 1;
// So that buckets are at most half full on average.
constexpr uint32_t kClientsPerBucket = 4;
constexpr uint32_t kFewestBuckets = 256;

// Each bit of the input changes about half of the output's, and no two inputs give the same.
uint64_t Scrambled(uint64_t bits) {
  for (int round = 0; round < 3; ++round) bits = (bits ^ bits >> 31) * 0x9e3779b97f4a7c15;
  return bits ^ bits >> 31;
}

bool Holds(uint64_t word, uint64_t fingerprint) {
  return (word & ~kCountMask) == fingerprint && (word & kCountMask) > 0;
}

}  // namespace

ClientCounts::ClientCounts(uint32_t connections, uint64_t key)
    : key_(key),
      size_(std::bit_ceil(std::max(connections / kClientsPerBucket, kFewestBuckets))),
      buckets_(static_cast<Bucket*>(std::calloc(size_, sizeof(Bucket))), std::free) {
  if (buckets_ == nullptr) throw std::bad_alloc();
}

ClientCounts::Location ClientCounts::LocationOf(const Address& client) {
  // The second half of a mapped IPv4 address is no /64 that is in use.
  uint64_t bits = 0;
  std::memcpy(&bits, &client.bytes()[client.family() == AF_INET ? 8 : 0], sizeof bits);
  const uint64_t hash = Scrambled(bits ^ key_);
  const size_t first = hash & (size_ - 1);
  const size_t second = first ^ ((Scrambled(hash) & (size_ - 1)) | 1);
  return {hash & ~kCountMask, {&buckets_[first], &buckets_[second]}};
}

// Two threads that meet a client at once may give it two words, so its count is their sum.
ClientCounts::Outcome ClientCounts::Add(const Address& client, uint32_t limit) {
  const Location location = LocationOf(client);
  struct Seen {
    uint64_t* word = nullptr;
    uint64_t value = 0;
  };
  for (;;) {
    Seen own, vacant;
    uint64_t count = 0;
    int most_vacancies = 0;
    for (Bucket* bucket : location.buckets) {
      int vacancies = 0;
      for (uint64_t& word : *bucket) {
        const uint64_t value = Word(word).load(std::memory_order_relaxed);
        if (Holds(value, location.fingerprint)) {
          own = {&word, value};
          count += value & kCountMask;
        } else if ((value & kCountMask) == 0 && ++vacancies > most_vacancies) {
          most_vacancies = vacancies;
          vacant = {&word, value};
        }
      }
    }
    if (count >= limit) return Outcome::kOverLimit;
    Seen& chosen = own.word != nullptr ? own : vacant;
    if (chosen.word == nullptr) return Outcome::kBucketsFull;
    const uint64_t next = (own.word != nullptr ? own.value : location.fingerprint) + 1;
    if (Word(*chosen.word).compare_exchange_weak(chosen.value, next)) return Outcome::kCounted;
  }
}

void ClientCounts::Remove(const Address& client) {
  const Location location = LocationOf(client);
  for (;;) {
    for (Bucket* bucket : location.buckets) {
      for (uint64_t& word : *bucket) {
        uint64_t value = Word(word).load(std::memory_order_relaxed);
        if (Holds(value, location.fingerprint) &&
            Word(word).compare_exchange_weak(value, value - 1))
          return;
      }
    }
  }
}

}  // namespace apilb
