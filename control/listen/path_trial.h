#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "dataplane/base/address.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/descriptor.h"

namespace apilb {

// Fails if this process may not connect from the addresses of others.
absl::Status CheckTransparentRight();

// Finds out how a backend on this host can be reached from a client's address, by connecting from
// one that is kept for documentation. No call waits. Where all is well the first has the outcome.
class PathTrial {
 public:
  static constexpr Duration kPatience = std::chrono::milliseconds(200);

  struct Outcome {
    std::vector<Address> targets;  // To connect to: at most one for each family.
    std::string fault;             // With the remedy, if there is none.
    bool backend_down = false;
    bool conclusive = true;  // False if the backend takes no connection at all just now.
  };

  explicit PathTrial(const Address& backend) : backend_(backend) {}

  // Call again soon if it gives nothing.
  std::optional<Outcome> Advance(Time now);

 private:
  enum class Reply : uint8_t { kPending, kAccepted, kRefused, kNone, kNoRoute };

  // One connect, which begins at the first Ask.
  class Knock {
   public:
    Reply Ask(const Address& target, bool transparent, Time now);

   private:
    Reply Start(const Address& target, bool transparent);

    Descriptor socket_;
    Time give_up_ = kNever;
    Reply reply_ = Reply::kPending;
  };

  std::string Explain(Reply alias) const;

  const Address backend_;
  Knock alias_, other_alias_, direct_, plain_;
};

}  // namespace apilb
