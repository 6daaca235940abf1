#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string>
#include <vector>

#include "dataplane/counter.h"
#include "dataplane/reasons.h"

namespace apilb {

// A reading of a frontend's counters.
struct FrontendTotals {
  uint64_t connections = 0;  // Admitted. Clients that were shed count only in `closes`.
  uint64_t bytes_to_backend = 0;
  uint64_t bytes_to_client = 0;
  std::array<uint64_t, kCloseReasonNames.size()> closes{};
};

// A named way in for clients, and its counters. Thread-safe and lock-free. It must outlive the
// workers that serve it.
class Frontend {
 public:
  // The counters start at `totals`.
  Frontend(std::string name, int workers, const FrontendTotals& totals = {});

  const std::string& name() const { return name_; }
  uint32_t connections() const { return connections_.load(std::memory_order_relaxed); }
  FrontendTotals totals() const;

  // The rest is for workers.

  Traffic& traffic(int worker) { return lanes_[worker].traffic; }
  void Hold() { connections_.fetch_add(1, std::memory_order_relaxed); }
  void Release() { connections_.fetch_sub(1, std::memory_order_relaxed); }
  void CountAdmitted() { admitted_.Add(); }
  void CountClose(CloseReason reason) { closes_[static_cast<size_t>(reason)].Add(); }

 private:
  struct alignas(kCacheLine) Lane {
    Traffic traffic;
  };

  const std::string name_;
  std::vector<Lane> lanes_;

  alignas(kCacheLine) std::atomic<uint32_t> connections_ = 0;
  SharedCounter admitted_;
  std::array<SharedCounter, kCloseReasonNames.size()> closes_;
};

// A listening socket, which it does not own, and the frontend that its clients belong to.
struct Listener {
  int socket = -1;
  Frontend* frontend = nullptr;
};

}  // namespace apilb
