#pragma once

#include <cstdint>
#include <optional>
#include <set>

#include "dataplane/base/clock.h"
#include "dataplane/shared/frontend.h"

namespace apilb {

// A worker's connections whose clients have yet to send a whole first message. They give way when
// their frontend is full. It keeps Frontend::silent in step, by which the acceptor knows of them.
class SilentClients {
 public:
  struct Entry {
    Frontend* frontend = nullptr;
    Time accepted_at = Time::min();
    uint16_t ticket = 0;  // Orders those that came in one turn.
    uint32_t slot = 0;

    // NOLINTNEXTLINE(modernize-use-nullptr): it mistakes the 0 that <=> is compared with.
    friend auto operator<=>(const Entry&, const Entry&) = default;
  };

  explicit SilentClients(int worker) : worker_(worker) {}

  uint16_t TakeTicket() { return next_ticket_++; }
  void Add(const Entry& entry) {
    if (entries_.insert(entry).second) ++entry.frontend->silent(worker_);
  }
  void Remove(const Entry& entry) {
    if (entries_.erase(entry) > 0) --entry.frontend->silent(worker_);
  }

  // The slot of the frontend's oldest.
  std::optional<uint32_t> Oldest(Frontend& frontend) const {
    const auto first = entries_.lower_bound({&frontend});
    if (first == entries_.end() || first->frontend != &frontend) return std::nullopt;
    return first->slot;
  }

 private:
  const int worker_;
  uint16_t next_ticket_ = 0;
  std::set<Entry> entries_;
};

}  // namespace apilb
