#include "control/sources/discovery.h"

#include <algorithm>
#include <functional>
#include <random>
#include <set>
#include <string>
#include <utility>

#include "control/sources/endpoint_slice.h"
#include "healthcheck/channel.h"

namespace apilb {
namespace {

absl::StatusOr<std::vector<Address>> ListedIn(const Outcome& outcome) {
  if (outcome.kind != Outcome::Kind::kAnswered) return absl::UnavailableError(outcome.cause);
  switch (outcome.status) {
    case 200:
      return ParseEndpointSlice(outcome.body);
    case 401:
      return absl::PermissionDeniedError(
          "answered 401: --discover needs valid credentials from --kubeconfig, --check-cert or "
          "--check-token-file");
    case 403:
      return absl::PermissionDeniedError(
          "answered 403: RBAC must allow apilb's user to get endpointslices.discovery.k8s.io "
          "named kubernetes in namespace default");
    default:
      return absl::UnavailableError("answered " + std::to_string(outcome.status));
  }
}

}  // namespace

// Asks one source after another until one gives the list. It stays with a source that works, for
// the sake of the connection.
class Discovery::Inquiry {
 public:
  Inquiry(Discovery& discovery, OpenChannel open) : discovery_(discovery), open_(std::move(open)) {}

  // Does all that is due, and returns when to call again at the latest.
  Time Advance(const std::vector<Source>& sources, Time now) {
    if (asking()) Follow(now);
    if (now >= next_round_) {
      next_round_ = kNever;
      failed_.clear();
      finished_ = false;
    }
    if (finished_) return next_round_;

    const std::optional<Address> best = Choose(sources);
    if (!best) {
      // The round stays open, so that a source that is new gets asked at once.
      channel_.reset();
      ReportFailure();
      if (next_round_ == kNever) next_round_ = now + discovery_.period_;
      return next_round_;
    }
    if (!asking() || *best != source_) Ask(*best, now);
    return deadline();
  }

 private:
  bool asking() const { return channel_ && channel_->busy(); }

  Time deadline() const {
    const CheckOptions& options = discovery_.options_;
    return asked_at_ + (channel_->connected() ? options.timeout : options.connect_timeout);
  }

  std::optional<Address> Choose(std::vector<Source> sources) {
    std::erase_if(sources, [&](const Source& source) { return failed_.contains(source.address); });
    if (sources.empty()) return std::nullopt;
    // At random, or the apilb of every node would ask the same one.
    std::shuffle(sources.begin(), sources.end(), random_);
    const auto standing = [&](const Source& source) {
      return std::pair(source.rank, source.address != source_);
    };
    return std::ranges::min(sources, {}, standing).address;
  }

  void Ask(const Address& source, Time now) {
    auto credentials = discovery_.credentials_();
    if (!channel_ || source != source_ || credentials != credentials_) {
      source_ = source;
      credentials_ = std::move(credentials);
      channel_ = open_(source_, discovery_.options_.mode, credentials_);
    }
    // One byte more, so that a body over the limit is refused as such.
    channel_->Get(kEndpointSlicePath, kMaxEndpointSliceBytes + 1);
    asked_at_ = now;
    next_round_ = kNever;
  }

  void Follow(Time now) {
    const std::optional<Outcome> outcome = channel_->TakeOutcome();
    if (!outcome && now < deadline()) return;
    auto list = outcome ? ListedIn(*outcome) : absl::UnavailableError("no answer in time");
    if (list.ok()) {
      finished_ = true;
      next_round_ = now + discovery_.period_;
      failure_ = reported_ = absl::OkStatus();
      discovery_.SetFailure("");
      if (!list->empty()) discovery_.Deliver(*std::move(list));
      return;
    }
    // A refusal says what to fix, which a dead source does not.
    if (!absl::IsPermissionDenied(failure_)) {
      failure_ = list.status();
      failure_source_ = source_;
    }
    failed_.insert(source_);
    channel_.reset();
  }

  void ReportFailure() {
    const absl::Status failure = std::exchange(failure_, absl::OkStatus());
    if (failure.ok()) return;
    const std::string line =
        "cannot read the cluster's list of apiservers, so the last one stays: " +
        failure_source_.ToString() + ": " + std::string(failure.message());
    discovery_.SetFailure(line);
    if (std::exchange(reported_, failure).code() != failure.code()) discovery_.warn_(line);
  }

  Discovery& discovery_;
  const OpenChannel open_;
  std::minstd_rand random_{std::random_device()()};

  Address source_;
  std::shared_ptr<const Credentials> credentials_;
  std::unique_ptr<Channel> channel_;
  Time asked_at_ = kLongAgo;

  Time next_round_ = kLongAgo;  // kNever while sources are being asked.
  bool finished_ = false;       // This round has given a list.
  std::set<Address> failed_;    // In this round.
  absl::Status failure_;
  Address failure_source_;
  absl::Status reported_;
};

absl::StatusOr<std::unique_ptr<Discovery>> Discovery::Start(CheckOptions options,
                                                            CurrentCredentials credentials,
                                                            Notify notify, Warn warn,
                                                            Duration period) {
  std::unique_ptr<Discovery> discovery(new Discovery(std::move(options), std::move(credentials),
                                                     std::move(notify), std::move(warn), period));
  auto thread = TransferThread::Start("apilb-discover", discovery->options_.sources,
                                      std::bind_front(&Discovery::Run, discovery.get()));
  if (!thread.ok()) return thread.status();
  discovery->thread_ = *std::move(thread);
  return discovery;
}

Discovery::Discovery(CheckOptions options, CurrentCredentials credentials, Notify notify, Warn warn,
                     Duration period)
    : options_(std::move(options)),
      credentials_(std::move(credentials)),
      notify_(std::move(notify)),
      warn_(std::move(warn)),
      period_(period) {}

void Discovery::SetSources(std::vector<Source> sources) {
  const std::lock_guard lock(mutex_);
  if (sources == sources_) return;
  sources_ = std::move(sources);
  thread_->Wake();
}

std::optional<std::vector<Address>> Discovery::TakeList() {
  const std::lock_guard lock(mutex_);
  return std::exchange(list_, std::nullopt);
}

std::string Discovery::failure() {
  const std::lock_guard lock(mutex_);
  return failure_;
}

void Discovery::SetFailure(std::string failure) {
  const std::lock_guard lock(mutex_);
  failure_ = std::move(failure);
}

void Discovery::Run(TransferThread& thread) {
  Inquiry inquiry(*this, thread.opener());
  while (true) {
    std::unique_lock lock(mutex_);
    const std::vector<Source> sources = sources_;
    lock.unlock();
    const Time now = Clock::now();
    if (!thread.Turn(inquiry.Advance(sources, now) - now)) return;
  }
}

void Discovery::Deliver(std::vector<Address> list) {
  {
    const std::lock_guard lock(mutex_);
    list_ = std::move(list);
  }
  notify_();
}

}  // namespace apilb
