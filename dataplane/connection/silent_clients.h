#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <utility>

#include "dataplane/base/clock.h"
#include "dataplane/shared/frontend.h"
#include "dataplane/shared/lease.h"
#include "dataplane/shared/shared_pool.h"

namespace apilb {

// One worker's silent connections, in order of age. A connection is silent until its client has
// sent a whole first message or its backend has sent a byte. When a frontend is full, one of its
// oldest silent connections is reset to make room for a new client.
//
// The worker's Context owns it. Only a SilenceLease adds and removes entries.
class SilentClients {
 public:
  explicit SilentClients(int worker) : worker_(worker) {}

  // The slot of the frontend's oldest silent connection on this worker.
  std::optional<uint32_t> Oldest(Frontend& frontend) const {
    const auto first = entries_.lower_bound({&frontend});
    if (first == entries_.end() || first->frontend != &frontend) return std::nullopt;
    return first->slot;
  }

 private:
  friend class SilenceLease;

  struct Entry {
    Frontend* frontend = nullptr;
    Time accepted_at = Time::min();
    uint16_t ticket = 0;  // Orders the connections that were accepted in the same turn.
    uint32_t slot = 0;

    // NOLINTNEXTLINE(modernize-use-nullptr): it mistakes the 0 that <=> is compared with.
    friend auto operator<=>(const Entry&, const Entry&) = default;
  };

  const int worker_;
  uint16_t next_ticket_ = 0;
  std::set<Entry> entries_;
};

// Counts one connection as silent three times: in its worker's SilentClients, in
// Frontend::silent, which the acceptor reads, and in SharedPool::silent once it has a pool. The
// destructor gives all three back.
class SilenceLease {
 public:
  // The connection does not count as silent until Set says so.
  SilenceLease(SilentClients& clients, Frontend& frontend, Time accepted_at, uint32_t slot)
      : clients_(clients), entry_{&frontend, accepted_at, clients.next_ticket_++, slot} {}
  SilenceLease(const SilenceLease&) = delete;
  SilenceLease& operator=(const SilenceLease&) = delete;
  ~SilenceLease() { Set(false, nullptr); }

  bool held() const { return held_; }
  // Takes over a unit of SharedPool::silent that the caller has obtained.
  void KeepPoolCount(CountLease in_pool) { in_pool_ = std::move(in_pool); }

  // `pool` is null if the connection has none yet.
  void Set(bool silent, SharedPool* pool) {
    if (!silent) in_pool_.reset();
    if (silent && pool != nullptr && !in_pool_) in_pool_ = TakeLease(pool->silent());
    if (std::exchange(held_, silent) == silent) return;
    if (silent) {
      clients_.entries_.insert(entry_);
    } else {
      clients_.entries_.erase(entry_);
    }
    entry_.frontend->silent(clients_.worker_) += silent ? 1 : -1;
  }

 private:
  SilentClients& clients_;
  const SilentClients::Entry entry_;
  CountLease in_pool_;
  bool held_ = false;
};

}  // namespace apilb
