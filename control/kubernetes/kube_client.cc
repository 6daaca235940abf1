#include "control/kubernetes/kube_client.h"

#include <algorithm>
#include <deque>
#include <list>
#include <mutex>
#include <utility>

#include "absl/strings/str_cat.h"
#include "control/base/result.h"

namespace apilb {

// The state that a KubeClient shares with its Work, which runs on the transfer thread and may
// outlive the KubeClient by a moment.
struct KubeClient::Shared {
  struct Call {
    HttpCall call;
    std::promise<KubeReply> reply;
    absl::Status failure = absl::UnavailableError("no apiserver is usable");
    // The call fails rather than wait for a Retry-After that runs out after this time.
    Time give_up = kNever;
  };

  std::mutex mutex;  // Guards the rest.
  Notify notify;     // Empty once the KubeClient is gone.
  std::vector<KubeServer> servers;
  std::vector<std::pair<KubeQuery, std::shared_ptr<WatchSink>>> new_watches;
  std::vector<Call> new_calls;
  // The last Date header from an apiserver, and when it arrived.
  std::optional<std::pair<WallTime, Time>> date;
};

class KubeClient::Work {
 public:
  Work(std::shared_ptr<Shared> shared, CheckOptions options, CurrentCredentials credentials,
       OpenHttpChannel open)
      : shared_(std::move(shared)),
        credentials_(std::move(credentials)),
        access_{std::move(options), std::move(open), std::bind_front(&Work::OnDate, this)} {}

  // Does all that is due, and returns when to call again at the latest.
  Time Advance(Time now) {
    TakeRequests(now);
    access_.credentials = credentials_();
    const bool may_ask = access_.credentials && (access_.options.mode != CheckMode::kHttps ||
                                                 !access_.credentials->ca.empty());
    if (!may_ask) access_.servers.clear();
    Time next = may_ask ? kNever : now + std::chrono::milliseconds(250);
    bool news = false;
    for (ListWatch& watch : watches_) {
      next = std::min(next, watch.Advance(now));
      news |= watch.TakeNews();
    }
    for (; !calls_.empty() && AdvanceCall(calls_.front(), now); news = true) {
      calls_.pop_front();
      line_.Forgive();
    }
    // With no call waiting, the connection for calls is closed, so only the watches hold
    // connections.
    if (calls_.empty()) line_.Close();
    const std::lock_guard lock(shared_->mutex);
    if (news && shared_->notify) shared_->notify();
    if (calls_.empty()) return next;
    return std::min(next, line_.busy() ? line_.deadline() : line_.retry_at());
  }

 private:
  void TakeRequests(Time now) {
    const std::lock_guard lock(shared_->mutex);
    access_.servers = shared_->servers;
    for (auto& [query, sink] : std::exchange(shared_->new_watches, {})) {
      watches_.emplace_back(access_, std::move(query), std::move(sink));
    }
    for (Shared::Call& call : shared_->new_calls) {
      call.give_up = now + kLongestRetryAfter;
      calls_.push_back(std::move(call));
    }
    shared_->new_calls.clear();
  }

  // Sends `call` or reads its reply, and returns whether the call is finished.
  bool AdvanceCall(Shared::Call& call, Time now) {
    if (line_.busy()) {
      std::optional<Outcome> outcome = line_.TakeOutcome(now);
      if (!outcome) return false;
      const absl::Status status = KubeStatus(*outcome);
      if (!absl::IsUnavailable(status)) {
        call.reply.set_value(status.ok() ? KubeReply(std::move(outcome->body)) : status);
        return true;
      }
      call.failure =
          absl::UnavailableError(absl::StrCat(line_.server().ToString(), ": ", status.message()));
      line_.throttled() && now < call.give_up ? line_.Close() : line_.Blame();
    }
    line_.EndWaits(now);
    if (line_.HasChoice()) {
      line_.Send(call.call, now);
      return false;
    }
    if (line_.retry_at() <= call.give_up) return false;
    call.reply.set_value(call.failure);
    return true;
  }

  void OnDate(int64_t date) {
    constexpr int64_t kYear2200 = 7'258'118'400;
    if (date >= kYear2200) return;
    const std::lock_guard lock(shared_->mutex);
    shared_->date.emplace(WallTime(std::chrono::seconds(date)), Clock::now());
  }

  const std::shared_ptr<Shared> shared_;
  const CurrentCredentials credentials_;
  KubeAccess access_;
  std::list<ListWatch> watches_;
  std::deque<Shared::Call> calls_;
  KubeLine line_{access_};
};

absl::StatusOr<std::unique_ptr<KubeClient>> KubeClient::Start(
    CheckOptions options, CurrentCredentials credentials, Notify notify,
    std::weak_ptr<TransferThread>* common) {
  APILB_ASSIGN_OR_RETURN(auto thread, TransferThread::Share("apilb-kube", options.sources, common));
  std::unique_ptr<KubeClient> client(new KubeClient());
  client->shared_ = std::make_shared<Shared>();
  client->shared_->notify = std::move(notify);
  client->thread_ = std::move(thread);
  const bool send_proxy = options.send_proxy;
  client->job_ = client->thread_->Add(
      send_proxy, [shared = client->shared_, options = std::move(options),
                   credentials = std::move(credentials)](OpenHttpChannel open) {
        return [work = std::make_shared<Work>(shared, options, credentials, std::move(open))](
                   const TransferThread::Call& call) {
          return TransferThread::Next{work->Advance(call.now)};
        };
      });
  return client;
}

KubeClient::~KubeClient() {
  thread_->Remove(job_);
  const std::lock_guard lock(shared_->mutex);
  shared_->notify = nullptr;
}

void KubeClient::SetServers(std::vector<KubeServer> servers) {
  const std::lock_guard lock(shared_->mutex);
  if (servers == shared_->servers) return;
  shared_->servers = std::move(servers);
  thread_->Wake(job_);
}

void KubeClient::Watch(KubeQuery query, std::shared_ptr<WatchSink> sink) {
  const std::lock_guard lock(shared_->mutex);
  shared_->new_watches.emplace_back(std::move(query), std::move(sink));
  thread_->Wake(job_);
}

std::future<KubeReply> KubeClient::Send(HttpCall call) {
  call.max_reply = kMaxKubeBytes;
  const std::lock_guard lock(shared_->mutex);
  shared_->new_calls.push_back({std::move(call)});
  thread_->Wake(job_);
  return shared_->new_calls.back().reply.get_future();
}

WallTime KubeClient::Now() const {
  const WallTime own = std::chrono::system_clock::now();
  const std::lock_guard lock(shared_->mutex);
  if (!shared_->date) return own;
  const WallTime theirs = shared_->date->first + (Clock::now() - shared_->date->second);
  return std::chrono::abs(theirs - own) > std::chrono::seconds(2) ? theirs : own;
}

HttpCall ApplyCall(const std::string& path, const nlohmann::json& object) {
  return {.method = "PATCH",
          .path = path + "?fieldManager=apilb&force=true",
          .content_type = "application/apply-patch+yaml",
          .body = DumpKubeJson(object)};
}

HttpCall CreateCall(const std::string& collection, const nlohmann::json& object) {
  return {.method = "POST",
          .path = collection,
          .content_type = "application/json",
          .body = DumpKubeJson(object)};
}

}  // namespace apilb
