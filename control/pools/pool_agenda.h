#pragma once

#include <map>
#include <mutex>
#include <set>
#include <string>
#include <utility>

#include "dataplane/base/clock.h"
#include "healthcheck/probe/callbacks.h"

namespace apilb {

// Which pools are due, so that a turn of the control thread costs nothing for the others. Only Call
// is for other threads.
class PoolAgenda {
 public:
  explicit PoolAgenda(Notify wake) : wake_(std::move(wake)) {}

  // The pool has news, and is due as soon as the control thread looks.
  void Call(const std::string& pool);
  void Plan(const std::string& pool, Time at);
  void Drop(const std::string& pool);

  // Gives those that are due, and forgets their plans. With `batching`, a Call does not wake the
  // thread while they keep coming; next() then brings it back within a few milliseconds.
  std::set<std::string> TakeDue(bool batching, Time now);
  Time next() const;

 private:
  const Notify wake_;
  std::map<std::string, Time> planned_;
  std::set<std::pair<Time, std::string>> by_time_;
  Time look_at_ = kNever;

  std::mutex mutex_;  // Guards the rest.
  std::set<std::string> called_;
  bool will_look_ = false;
};

}  // namespace apilb
