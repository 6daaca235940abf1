#pragma once

#include <future>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "control/kubernetes/kube_client.h"

namespace apilb {

// Tells the owners of Services what is wrong, in Events that `kubectl describe` shows. Replicas
// that say the same write the same Event. One thread at a time may call it.
class ServiceEvents {
 public:
  // `client` must outlive it.
  explicit ServiceEvents(KubeClient& client) : client_(client) {}

  // `pool` is NAMESPACE.NAME. With no `problem` it tells that the last one is over.
  void Set(const std::string& pool, const std::string& uid, std::string problem, Time now);
  void Forget(const std::string& pool);
  // Returns when to call again at the latest, unless the client has news.
  Time Advance(Time now);
  // Why that Service's owner has not been told, or empty.
  std::string FailureOf(const std::string& pool) const;

 private:
  struct Notice {
    std::string uid;
    std::string problem;
    Time due = kNever;
    Time sent_at = kLongAgo;
    Backoff backoff;
    std::string failure;
  };

  void Schedule(const std::string& pool, Time due);
  void OnWritten(const absl::Status& status, Time now);

  KubeClient& client_;
  std::map<std::string, Notice> notices_;
  std::set<std::pair<Time, std::string>> queue_;
  std::future<KubeReply> write_;
  std::string writing_;  // The pool of that write.
  Time paused_until_ = kLongAgo;
};

}  // namespace apilb
