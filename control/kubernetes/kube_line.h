#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "dataplane/base/address.h"
#include "dataplane/base/clock.h"
#include "healthcheck/probe/channel.h"

namespace apilb {

// The longest that a Retry-After header can make apilb wait.
inline constexpr std::chrono::seconds kLongestRetryAfter{60};

// An apiserver that can be asked. The best rank is asked first, and the others when it fails.
struct KubeServer {
  Address address;
  int rank = 1;
  // Whether the apiserver is active and healthy. A watch stays on such a server even when one of a
  // better rank turns up.
  bool sound = true;

  friend bool operator==(const KubeServer&, const KubeServer&) = default;
};

// How to reach a cluster at this moment.
struct KubeAccess {
  CheckOptions options;
  OpenHttpChannel open;
  std::function<void(int64_t)> on_date;  // Is called with the Date header of replies.
  std::shared_ptr<const Credentials> credentials;
  std::vector<KubeServer> servers;
};

// OK for a status of 2xx. Otherwise it has the apiserver's own message, and these codes:
// kUnauthenticated 401, kPermissionDenied 403, kNotFound 404, kAborted 409, kOutOfRange 410,
// kInvalidArgument for another 4xx, and kUnavailable where another apiserver may do better.
absl::Status KubeStatus(int status, std::string_view body);

// Carries one call at a time to the best apiserver that has not failed yet. An apiserver that
// answers 429, or an error with Retry-After, is passed over for as long as it asks. A KubeLine
// belongs to the client's thread.
class KubeLine {
 public:
  explicit KubeLine(const KubeAccess& access) : access_(access) {}

  // Whether an apiserver is left to try.
  bool HasChoice() const { return Best() != nullptr; }
  // Sends `call` to the best apiserver, and abandons any call under way. HasChoice() must be true.
  void Send(const HttpCall& call, Time now);
  // Whether the call under way should be sent again, to a better apiserver.
  bool ShouldMove() const;
  // The end of the call, if it has come. A reply that does not begin in time, or is no stream and
  // does not end in time, counts as broken.
  std::optional<Outcome> TakeOutcome(Time now);
  // The latest time at which TakeOutcome must be called again.
  Time deadline() const;

  // Whether the last call was answered with 429, and so may be repeated as it was.
  bool throttled() const { return throttled_; }
  // When the first Retry-After of an apiserver that is not blamed runs out, or kNever.
  Time retry_at() const;
  // Makes the apiservers whose Retry-After has run out a choice again.
  void EndWaits(Time now);

  // Closes the connection, and passes over its apiserver until Forgive.
  void Blame();
  void Forgive() { failed_.clear(); }
  // Closes the connection. The next call chooses anew.
  void Close() { channel_.reset(); }

  bool busy() const { return channel_ && channel_->busy(); }
  HttpChannel& channel() const { return *channel_; }
  const Address& server() const { return server_; }

 private:
  const KubeServer* Best() const;

  const KubeAccess& access_;
  std::set<Address> failed_;
  std::map<Address, Time> waits_;  // When each apiserver's Retry-After runs out.
  bool throttled_ = false;
  Address server_;
  std::shared_ptr<const Credentials> credentials_;
  std::unique_ptr<HttpChannel> channel_;
  bool streams_ = false;
  Time sent_at_ = kLongAgo;
};

// As KubeStatus, or kUnavailable if no whole reply came.
absl::Status KubeStatus(const Outcome& outcome);

}  // namespace apilb
