#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "dataplane/backend.h"
#include "dataplane/backend_attributes.h"
#include "dataplane/balance.h"
#include "dataplane/clock.h"
#include "dataplane/counter.h"

namespace apilb {

// An active backend, and its standing for new connections.
struct Member {
  // What counts before the priority. Lower is better.
  int fitness() const { return 2 * rank + suspect; }

  Backend* backend = nullptr;
  int rank = 1;  // From its health. Lower is better, and counts before the priority.
  BackendAttributes attributes;
  Time recovered_at = kLongAgo;  // When its slow start began.
  bool suspect = false;          // It comes after the others of its rank, whatever their priority.

  friend bool operator==(const Member&, const Member&) = default;
};

// Where new connections may go. Immutable once published.
struct BackendSet {
  // The most connections that a member gets. Zero is no limit.
  uint32_t LimitOf(const Member& member) const {
    const uint32_t own = member.attributes.max_connections;
    return own > 0 ? own : max_connections;
  }
  bool IsFull(const Member& member) const {
    return LimitOf(member) > 0 && member.backend->connections() >= LimitOf(member);
  }

  std::vector<Member> members;  // At most kMaxBackends.
  Balance balance = Balance::kLeastConnections;
  Duration slow_start{};
  uint32_t max_connections = 0;  // Of each member that has no limit of its own.

  friend bool operator==(const BackendSet&, const BackendSet&) = default;
};

// The current BackendSet of a pool, for one writer and a fixed number of lock-free readers. Each
// reader announces the set that it is reading (a hazard pointer), and the writer frees a set that
// nobody announces.
class PublishedSet {
 public:
  // Starts with an empty set.
  explicit PublishedSet(int readers);

  // Returns once no reader can see the previous set, so no later attempt goes outside the new one.
  void Publish(BackendSet set);

  // Counts the picks of all readers, which makes round-robin exact across them.
  std::atomic<uint64_t>& turn() { return turn_; }

  // Keeps the current set alive. Publish waits for it, so hold it no longer than a pick. A reader
  // has one View at a time.
  class View {
   public:
    View(PublishedSet& published, int reader);
    View(const View&) = delete;
    View& operator=(const View&) = delete;
    ~View() { hazard_.store(nullptr, std::memory_order_release); }

    const BackendSet& operator*() const { return *set_; }
    const BackendSet* operator->() const { return set_; }

   private:
    std::atomic<const BackendSet*>& hazard_;
    const BackendSet* set_;
  };

 private:
  struct alignas(kCacheLine) Reader {
    std::atomic<const BackendSet*> hazard = nullptr;
  };

  std::unique_ptr<const BackendSet> owned_;
  std::atomic<const BackendSet*> current_;
  std::vector<Reader> readers_;
  alignas(kCacheLine) std::atomic<uint64_t> turn_ = 0;
};

}  // namespace apilb
