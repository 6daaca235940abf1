#include "control/sources/resolver.h"

#include <netdb.h>

#include <algorithm>
#include <cerrno>
#include <condition_variable>
#include <map>
#include <mutex>
#include <set>
#include <system_error>
#include <utility>

#include "dataplane/backend_set.h"
#include "dataplane/thread.h"

namespace apilb {

absl::StatusOr<std::vector<Address>> LookUpName(const std::string& name) {
  const addrinfo hints{.ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(name.c_str(), nullptr, &hints, &first); error != 0) {
    return absl::UnavailableError(error == EAI_SYSTEM ? std::generic_category().message(errno)
                                                      : gai_strerror(error));
  }
  std::vector<Address> addresses;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    if (const auto address = Address::FromSockaddr(entry->ai_addr)) addresses.push_back(*address);
  }
  freeaddrinfo(first);
  return addresses;
}

// The threads are detached, since getaddrinfo cannot be interrupted, and each keeps this alive.
struct Resolver::Shared : std::enable_shared_from_this<Shared> {
  struct Entry {
    Resolution known;
    bool changed = false;
    bool due = true;  // It is new, and must not wait out the period of an earlier namesake.
  };

  void StartThreads();
  void Follow(const std::string& name);
  void Record(const std::string& name, absl::StatusOr<std::vector<Address>> answer);

  Notify notify;
  Duration period{};
  LookUp look_up;

  std::mutex mutex;  // Guards the rest. Every method but Follow is called with it held.
  std::condition_variable names_changed;
  std::map<std::string, Entry> wanted;
  std::set<std::string> followed;  // The names that have a thread.
};

void Resolver::Shared::StartThreads() {
  for (const auto& entry : wanted) {
    const std::string& name = entry.first;
    if (followed.size() >= kMaxThreads || followed.contains(name)) continue;
    auto thread =
        StartThread("apilb-resolve", [self = shared_from_this(), name] { self->Follow(name); });
    if (thread.ok()) {
      thread->detach();
      followed.insert(name);
    } else {
      Record(name, thread.status());
    }
  }
}

void Resolver::Shared::Follow(const std::string& name) {
  std::unique_lock lock(mutex);
  while (wanted.contains(name)) {
    lock.unlock();
    auto answer = look_up(name);
    lock.lock();
    Record(name, std::move(answer));
    names_changed.wait_for(lock, period,
                           [&] { return !wanted.contains(name) || wanted.at(name).due; });
  }
  followed.erase(name);
  StartThreads();
}

void Resolver::Shared::Record(const std::string& name,
                              absl::StatusOr<std::vector<Address>> answer) {
  const auto found = wanted.find(name);
  if (found == wanted.end()) return;
  Entry& entry = found->second;
  entry.due = false;

  Resolution latest{.name = name, .addresses = entry.known.addresses};
  // A DNS filter answers for a name that it blocks with a wildcard, which would reach this host.
  std::set<Address> addresses;
  if (answer.ok()) addresses.insert(answer->begin(), answer->end());
  std::erase_if(addresses, [](const Address& address) { return address.is_wildcard(); });
  if (!answer.ok()) {
    latest.error = std::string(answer.status().message());
  } else if (addresses.empty()) {
    latest.error = "it has no address";
  } else if (addresses.size() > kMaxBackends) {
    latest.error = "it has over " + std::to_string(kMaxBackends) + " addresses";
  } else {
    latest.addresses.assign(addresses.begin(), addresses.end());
  }
  if (latest == entry.known) return;
  entry.known = std::move(latest);
  entry.changed = true;
  notify();
}

Resolver::Resolver(Notify notify, Duration period, LookUp look_up)
    : shared_(std::make_shared<Shared>()) {
  shared_->notify = std::move(notify);
  shared_->period = period;
  shared_->look_up = std::move(look_up);
}

Resolver::~Resolver() { SetNames({}); }

void Resolver::SetNames(const std::vector<std::string>& names) {
  const std::set<std::string> kept(names.begin(), names.end());
  const std::lock_guard lock(shared_->mutex);
  bool changed = std::erase_if(shared_->wanted,
                               [&](const auto& entry) { return !kept.contains(entry.first); }) > 0;
  for (const std::string& name : kept) changed |= shared_->wanted.try_emplace(name).second;
  if (changed) shared_->names_changed.notify_all();
  shared_->StartThreads();
}

std::vector<Resolution> Resolver::TakeChanges() {
  const std::lock_guard lock(shared_->mutex);
  shared_->StartThreads();  // For a name that could not get one before.
  std::vector<Resolution> changes;
  for (auto& [name, entry] : shared_->wanted) {
    if (std::exchange(entry.changed, false)) changes.push_back(entry.known);
  }
  return changes;
}

}  // namespace apilb
