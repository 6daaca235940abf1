#include "control/credentials/credential_watch.h"

#include <mutex>
#include <string>
#include <utility>

#include "control/base/result.h"
#include "control/credentials/credential_files.h"

namespace apilb {

absl::StatusOr<Credentials> LoadCredentials(const CheckOptions& options, std::string ca_flag,
                                            LateFiles late_files) {
  CredentialFiles files(options, std::move(ca_flag));
  CredentialFiles::Loaded loaded = files.Load({.server_name = options.server_name});
  const bool excused =
      files.may_come_late() && (loaded.only_absent || late_files == LateFiles::kMayBeFaulty);
  if (!loaded.problem.ok() && !excused) return loaded.problem;
  return std::move(loaded.credentials);
}

struct CredentialWatch::Shared {
  static constexpr Duration kPeriod = std::chrono::seconds(1);

  Shared(const CheckOptions& options, const std::string& ca_flag, Warn on_warning)
      : files(options, ca_flag), server_name(options.server_name), warn(std::move(on_warning)) {}
  // Loads the files again if they have changed, and returns when to call again.
  Time Look();
  // Puts `loaded` in force. The mutex must be held, unless no other thread has this object yet.
  void Take(CredentialFiles::Loaded loaded);

  CredentialFiles files;  // Used only by the thread that calls Look.
  const std::string server_name;
  const Warn warn;

  std::mutex mutex;  // Guards the rest.
  std::shared_ptr<const Credentials> current;
  absl::Status status;
  std::string failure;
  bool ever_loaded = false;
  std::vector<CredentialExpiry> expiries;
  bool stopping = false;
};

Time CredentialWatch::Shared::Look() {
  std::unique_lock lock(mutex);
  if (stopping) return kNever;
  const std::shared_ptr<const Credentials> previous = current;
  lock.unlock();
  if (previous && !files.Changed()) return Clock::now() + kPeriod;
  auto loaded = files.Load(previous ? *previous : Credentials{.server_name = server_name});
  lock.lock();
  if (stopping) return kNever;
  Take(std::move(loaded));
  return Clock::now() + kPeriod;
}

void CredentialWatch::Shared::Take(CredentialFiles::Loaded loaded) {
  status = files.may_come_late() ? absl::OkStatus() : loaded.problem;
  failure.clear();
  ever_loaded |= loaded.problem.ok();
  if (!loaded.problem.ok()) {
    const bool has_none = loaded.credentials.ca.empty() && loaded.credentials.anonymous();
    failure = (ever_loaded ? "keeping the previous credentials: "
               : has_none  ? "probing without credentials: "
                           : "using only some of the credentials: ") +
              std::string(loaded.problem.message());
    warn(failure);
  }
  if (current && loaded.credentials == *current) return;
  current = std::make_shared<const Credentials>(std::move(loaded.credentials));
  expiries = ExpiriesOf(*current);
}

absl::StatusOr<std::unique_ptr<CredentialWatch>> CredentialWatch::Start(
    const CheckOptions& options, const std::string& ca_flag, Warn warn, FirstRead first_read,
    std::weak_ptr<SlowCalls>* common) {
  auto shared = std::make_shared<Shared>(options, ca_flag, std::move(warn));
  std::unique_ptr<CredentialWatch> watch(new CredentialWatch(shared));
  const bool names_files = !options.kubeconfig.empty() || !options.ca.empty() ||
                           !options.cert.empty() || !options.key.empty() || !options.token.empty();
  if (first_read == FirstRead::kNow || !names_files) {
    auto loaded = shared->files.Load({.server_name = options.server_name});
    if (!loaded.problem.ok() && !shared->files.may_come_late()) return loaded.problem;
    shared->Take(std::move(loaded));
    if (shared->files.empty()) return watch;
  }
  watch->calls_ = SlowCalls::Share("apilb-rotate", common);
  watch->calls_->Add(std::bind_front(&Shared::Look, shared));
  APILB_RETURN_IF_ERROR(watch->calls_->Start());
  return watch;
}

CredentialWatch::CredentialWatch(std::shared_ptr<Shared> shared) : shared_(std::move(shared)) {}

CredentialWatch::~CredentialWatch() {
  const std::lock_guard lock(shared_->mutex);
  shared_->stopping = true;
}

absl::Status CredentialWatch::status() const {
  const std::lock_guard lock(shared_->mutex);
  return shared_->status;
}

std::string CredentialWatch::failure() const {
  const std::lock_guard lock(shared_->mutex);
  return shared_->failure;
}

std::vector<CredentialExpiry> CredentialWatch::expiries() const {
  const std::lock_guard lock(shared_->mutex);
  return shared_->expiries;
}

CurrentCredentials CredentialWatch::current() const {
  return [shared = shared_] {
    const std::lock_guard lock(shared->mutex);
    return shared->current;
  };
}

CurrentCredentials CredentialWatch::once_identified() const {
  return [shared = shared_] {
    const std::lock_guard lock(shared->mutex);
    const bool awaited = !shared->failure.empty() && shared->current->anonymous();
    return awaited ? nullptr : shared->current;
  };
}

}  // namespace apilb
