#include "control/credentials/credential_watch.h"

#include <mutex>
#include <string>
#include <utility>

#include "control/base/result.h"
#include "control/credentials/credential_files.h"

namespace apilb {

absl::StatusOr<Credentials> LoadCredentials(const CheckOptions& options, bool discover) {
  return CredentialFiles(options, discover).Load();
}

struct CredentialWatch::Shared {
  static constexpr Duration kPeriod = std::chrono::seconds(1);

  Shared(const CheckOptions& options, bool discover, Warn on_warning)
      : files(options, discover), server_name(options.server_name), warn(std::move(on_warning)) {}
  // Returns when to look again.
  Time Look();

  CredentialFiles files;  // Belongs to whoever calls Look.
  const std::string server_name;
  const Warn warn;

  std::mutex mutex;  // Guards the rest.
  std::shared_ptr<const Credentials> current;
  absl::Status status;
  std::string failure;
  bool stopping = false;
};

Time CredentialWatch::Shared::Look() {
  std::unique_lock lock(mutex);
  if (stopping) return kNever;
  const bool first = current == nullptr;
  lock.unlock();
  if (!first && !files.Changed()) return Clock::now() + kPeriod;
  auto loaded = files.Load();
  lock.lock();
  if (stopping) return kNever;
  status = loaded.status();
  failure.clear();
  if (first) current = std::make_shared<const Credentials>(Credentials{.server_name = server_name});
  if (!loaded.ok()) {
    failure = (first ? "probing without credentials: " : "keeping the previous credentials: ") +
              std::string(loaded.status().message());
    warn(failure);
  } else if (*loaded != *current) {
    current = std::make_shared<const Credentials>(*std::move(loaded));
  }
  return Clock::now() + kPeriod;
}

absl::StatusOr<std::unique_ptr<CredentialWatch>> CredentialWatch::Start(
    const CheckOptions& options, bool discover, Warn warn, FirstRead first_read,
    std::weak_ptr<SlowCalls>* common) {
  auto shared = std::make_shared<Shared>(options, discover, std::move(warn));
  std::unique_ptr<CredentialWatch> watch(new CredentialWatch(shared));
  const bool names_files = !options.kubeconfig.empty() || !options.ca.empty() ||
                           !options.cert.empty() || !options.key.empty() || !options.token.empty();
  if (first_read == FirstRead::kNow || !names_files) {
    APILB_ASSIGN_OR_RETURN(Credentials loaded, shared->files.Load());
    shared->current = std::make_shared<const Credentials>(std::move(loaded));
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

CurrentCredentials CredentialWatch::current() const {
  return [shared = shared_] {
    const std::lock_guard lock(shared->mutex);
    return shared->current;
  };
}

}  // namespace apilb
