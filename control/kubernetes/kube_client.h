#pragma once

#include <future>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "control/kubernetes/list_watch.h"
#include "healthcheck/probe/callbacks.h"
#include "healthcheck/probe/transfer_thread.h"

namespace apilb {

// The body of a reply, or an error as KubeStatus gives it.
using KubeReply = absl::StatusOr<std::string>;

// Watches and calls the API of one cluster, on a TransferThread. Any thread may call its methods,
// and none waits for the network. Destroying it drops the requests under way. Destroying the last
// client of a TransferThread waits until that thread has closed every descriptor.
class KubeClient {
 public:
  // The client uses the mode, the two timeouts, the sources and send_proxy of `options`. It calls
  // `notify` after each reply, and whenever a sink has changed. Over HTTPS it waits for credentials
  // with a CA, since a reply that no CA vouches for could send clients anywhere. Clients that are
  // given the same `common` share one thread.
  static absl::StatusOr<std::unique_ptr<KubeClient>> Start(
      CheckOptions options, CurrentCredentials credentials, Notify notify,
      std::weak_ptr<TransferThread>* common = nullptr);
  ~KubeClient();

  // Sets the apiservers that may be asked. This is cheap when they have not changed.
  void SetServers(std::vector<KubeServer> servers);
  // Follows `query` for as long as the client lives.
  void Watch(KubeQuery query, std::shared_ptr<WatchSink> sink);
  // Calls go one after another. Each tries the apiservers in turn until one gives a clear answer,
  // so it must be safe to repeat. A call waits out 429s for up to kLongestRetryAfter in all.
  std::future<KubeReply> Send(HttpCall call);
  // Returns the time by this host's clock, or by the apiservers' if the two are over 2 s apart.
  WallTime Now() const;

 private:
  struct Shared;
  class Work;

  KubeClient() = default;

  std::shared_ptr<Shared> shared_;
  std::shared_ptr<TransferThread> thread_;
  TransferThread::JobId job_ = 0;
};

// A server-side apply, which makes the object or replaces what apilb has set in it.
HttpCall ApplyCall(const std::string& path, const nlohmann::json& object);
HttpCall CreateCall(const std::string& collection, const nlohmann::json& object);

template <typename Value>
bool IsReady(const std::future<Value>& future) {
  return future.valid() && future.wait_for(Duration::zero()) == std::future_status::ready;
}

}  // namespace apilb
