#include "control/credentials/credential_watch.h"

#include <condition_variable>
#include <mutex>
#include <string>
#include <utility>

#include "control/credentials/credential_files.h"
#include "dataplane/thread.h"

namespace apilb {

absl::StatusOr<Credentials> LoadCredentials(const CheckOptions& options, bool discover) {
  return CredentialFiles(options, discover).Load();
}

struct CredentialWatch::Shared {
  static constexpr Duration kPeriod = std::chrono::seconds(1);

  Shared(const CheckOptions& options, bool discover, Warn on_warning)
      : files(options, discover), warn(std::move(on_warning)) {}
  void Run();

  CredentialFiles files;  // Belongs to the thread.
  const Warn warn;

  std::mutex mutex;  // Guards the rest.
  std::condition_variable stop_asked;
  std::shared_ptr<const Credentials> current;
  std::string failure;
  bool stopping = false;
  bool reading = false;
};

void CredentialWatch::Shared::Run() {
  std::unique_lock lock(mutex);
  while (!stop_asked.wait_for(lock, kPeriod, [this] { return stopping; })) {
    reading = true;
    lock.unlock();
    const bool changed = files.Changed();
    auto loaded = changed ? files.Load() : absl::UnknownError("");
    lock.lock();
    reading = false;
    if (!changed || stopping) continue;
    failure.clear();
    if (!loaded.ok()) {
      failure = "keeping the previous credentials: " + std::string(loaded.status().message());
      warn(failure);
    } else if (*loaded != *current) {
      current = std::make_shared<const Credentials>(*std::move(loaded));
    }
  }
}

absl::StatusOr<std::unique_ptr<CredentialWatch>> CredentialWatch::Start(const CheckOptions& options,
                                                                        bool discover, Warn warn) {
  auto shared = std::make_shared<Shared>(options, discover, std::move(warn));
  auto loaded = shared->files.Load();
  if (!loaded.ok()) return loaded.status();
  shared->current = std::make_shared<const Credentials>(*std::move(loaded));
  std::unique_ptr<CredentialWatch> watch(new CredentialWatch(shared));
  if (shared->files.empty()) return watch;
  auto thread = StartThread("apilb-rotate", [shared] { shared->Run(); });
  if (!thread.ok()) return thread.status();
  watch->thread_ = *std::move(thread);
  return watch;
}

CredentialWatch::CredentialWatch(std::shared_ptr<Shared> shared) : shared_(std::move(shared)) {}

CredentialWatch::~CredentialWatch() {
  if (!thread_.joinable()) return;
  std::unique_lock lock(shared_->mutex);
  shared_->stopping = true;
  const bool may_hang = shared_->reading;
  lock.unlock();
  shared_->stop_asked.notify_one();
  may_hang ? thread_.detach() : thread_.join();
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
