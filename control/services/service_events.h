#pragma once

#include <future>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "control/kubernetes/kube_client.h"

namespace apilb {

// Tells the owners of Services what is wrong, in Events that `kubectl describe` shows. Replicas of
// apilb that find the same problem write the same Event. ServicePools owns it, and only the control
// thread uses it.
class ServiceEvents {
 public:
  // `client` must outlive this object.
  explicit ServiceEvents(KubeClient& client) : client_(client) {}

  // Records the problem of the Service whose pool is `pool`, NAMESPACE.NAME. An empty `problem`
  // announces that the previous one is solved.
  void Set(const std::string& pool, const std::string& uid, std::string problem, Time now);
  void Forget(const std::string& pool);
  // Writes the next Event that is due. Returns when to call again, unless the client has news
  // first.
  Time Advance(Time now);
  // Returns why the Event for this Service could not be written, or an empty string.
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
  std::string writing_;  // The pool whose Event `write_` is writing.
  Time paused_until_ = kLongAgo;
};

}  // namespace apilb
