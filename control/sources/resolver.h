#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "control/base/slow_calls.h"
#include "dataplane/base/address.h"
#include "dataplane/base/clock.h"
#include "healthcheck/probe/callbacks.h"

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

// Resolves names again and again. A look-up that is slow gets a thread to itself, so one that hangs
// delays no other. Any thread may call it, and no call waits for a look-up that hangs.
class Resolver {
 public:
  using LookUp = std::function<absl::StatusOr<std::vector<Address>>(const std::string&)>;

  static constexpr Duration kPeriod = std::chrono::seconds(5);

  // Resolvers that are given the same `common` share their threads.
  explicit Resolver(Notify notify, Duration period = kPeriod, LookUp look_up = LookUpName,
                    std::weak_ptr<SlowCalls>* common = nullptr);
  Resolver(const Resolver&) = delete;
  Resolver& operator=(const Resolver&) = delete;
  ~Resolver();

  // A new name is looked up at once. The others are not disturbed.
  void SetNames(const std::vector<std::string>& names);
  // The names whose Resolution has changed since the last call.
  std::vector<Resolution> TakeChanges();

 private:
  struct Shared;
  const std::shared_ptr<Shared> shared_;
  const std::shared_ptr<SlowCalls> calls_;
};

}  // namespace apilb
