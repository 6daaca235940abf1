#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "dataplane/address.h"
#include "dataplane/clock.h"
#include "healthcheck/callbacks.h"

namespace apilb {

// What is known of a name.
struct Resolution {
  std::string name;
  // Sorted, with port 0. When a look-up fails these are the last that this Resolver found, so they
  // are empty only if it has found none yet.
  std::vector<Address> addresses;
  std::string error;  // Why the latest look-up failed, or empty.

  friend bool operator==(const Resolution&, const Resolution&) = default;
};

// Asks the system's resolver. It may block for a long time.
absl::StatusOr<std::vector<Address>> LookUpName(const std::string& name);

// Resolves names again and again, each on a thread of its own, so one that hangs delays no other.
// Any thread may call it, and no call waits for a look-up, not even the destructor.
class Resolver {
 public:
  using LookUp = std::function<absl::StatusOr<std::vector<Address>>(const std::string&)>;

  // Past this many, counting those that hang for names since dropped, a new name waits its turn.
  static constexpr size_t kMaxThreads = 512;

  explicit Resolver(Notify notify, Duration period = std::chrono::seconds(5),
                    LookUp look_up = LookUpName);
  Resolver(const Resolver&) = delete;
  Resolver& operator=(const Resolver&) = delete;
  ~Resolver();

  // A new name is looked up at once. The others are not disturbed.
  void SetNames(const std::vector<std::string>& names);
  // The names whose Resolution has changed since the last call.
  std::vector<Resolution> TakeChanges();

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
};

}  // namespace apilb
