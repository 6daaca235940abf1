#include "control/sources/resolver.h"

#include <netdb.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <mutex>
#include <set>
#include <system_error>
#include <utility>

#include "dataplane/shared/backend_set.h"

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

// getaddrinfo cannot be interrupted, so a look-up that outlasts the Resolver keeps this alive.
struct Resolver::Shared {
  struct Entry {
    uint64_t number = 0;  // Tells it from an earlier namesake.
    Resolution known;
    bool changed = false;
  };

  // Returns when to look again, or kNever if the name has been dropped.
  Time Follow(const std::string& name, uint64_t number) {
    std::unique_lock lock(mutex);
    const auto is_wanted = [&] {
      return wanted.contains(name) && wanted.at(name).number == number;
    };
    if (!is_wanted()) return kNever;
    lock.unlock();
    auto answer = look_up(name);
    lock.lock();
    if (!is_wanted()) return kNever;
    Record(name, std::move(answer));
    return Clock::now() + period;
  }
  // With the mutex held.
  void Record(const std::string& name, absl::StatusOr<std::vector<Address>> answer);

  const Notify notify;
  const Duration period;
  const LookUp look_up;

  std::mutex mutex;  // Guards the rest.
  std::map<std::string, Entry> wanted;
  uint64_t names_so_far = 0;
};

void Resolver::Shared::Record(const std::string& name,
                              absl::StatusOr<std::vector<Address>> answer) {
  Entry& entry = wanted.at(name);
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

Resolver::Resolver(Notify notify, Duration period, LookUp look_up, std::weak_ptr<SlowCalls>* common)
    : shared_(new Shared{std::move(notify), period, std::move(look_up)}),
      calls_(SlowCalls::Share("apilb-resolve", common)) {}

Resolver::~Resolver() { SetNames({}); }

void Resolver::SetNames(const std::vector<std::string>& names) {
  const std::set<std::string> kept(names.begin(), names.end());
  const std::lock_guard lock(shared_->mutex);
  std::erase_if(shared_->wanted, [&](const auto& entry) { return !kept.contains(entry.first); });
  for (const std::string& name : kept) {
    const uint64_t number = ++shared_->names_so_far;
    if (!shared_->wanted.try_emplace(name, Shared::Entry{number}).second) continue;
    calls_->Add(std::bind_front(&Shared::Follow, shared_, name, number));
  }
}

std::vector<Resolution> Resolver::TakeChanges() {
  const std::lock_guard lock(shared_->mutex);
  const absl::Status running = shared_->wanted.empty() ? absl::OkStatus() : calls_->Start();
  std::vector<Resolution> changes;
  for (auto& [name, entry] : shared_->wanted) {
    if (!running.ok()) shared_->Record(name, running);
    if (std::exchange(entry.changed, false)) changes.push_back(entry.known);
  }
  return changes;
}

}  // namespace apilb
