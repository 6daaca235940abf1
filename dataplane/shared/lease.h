// A lease holds one unit of a shared count, and gives it back when the lease is reset or destroyed.
// A lease can be moved but not copied. An empty one holds nothing.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

namespace apilb {

struct ReleaseLease {
  void operator()(auto* counted) const { counted->Release(); }
  void operator()(std::atomic<uint32_t>* count) const { --*count; }
};

// One of the connections() of a Frontend or a Backend. The control thread frees neither while it
// has connections, so the lease also keeps the object alive. Constructing a lease from a pointer
// takes over a unit that has been counted already.
template <typename Counted>
using Lease = std::unique_ptr<Counted, ReleaseLease>;

template <typename Counted>
Lease<Counted> TakeLease(Counted& counted) {
  counted.Hold();
  return Lease<Counted>(&counted);
}

// One unit of a plain counter, which must outlive the lease.
using CountLease = Lease<std::atomic<uint32_t>>;

inline CountLease TakeLease(std::atomic<uint32_t>& count) {
  ++count;
  return CountLease(&count);
}

}  // namespace apilb
