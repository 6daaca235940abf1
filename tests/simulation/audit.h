#pragma once

#include <optional>
#include <set>
#include <string_view>

#include "dataplane/shared/connection_record.h"
#include "tests/simulation/scenario.h"
#include "tests/simulation/world.h"

namespace apilb {

// Holds the relay to its promises, from what its sockets and their peers saw. It aborts on the
// first that is broken.
class Audit {
 public:
  // A cut that the relay has been told to make.
  struct OrderedCut {
    Address backend;
    CloseReason reason = CloseReason::kRemoved;
  };

  Audit(FakeNetwork& network, const Scenario& scenario, World& world)
      : network_(network), scenario_(scenario), world_(world) {}

  // Everybody has heard the start of one script, and a FIN only after all that was said.
  void CheckStreams();
  // With nothing in flight and no worker ready, the relay holds nothing back that it could deliver.
  void CheckStillness();
  // There was a cause for this close. `listed_since` tells for each server when it last entered the
  // backend set, or kNever.
  void CheckClose(const ClosedConnection& closed, const std::optional<OrderedCut>& order,
                  const std::vector<Time>& listed_since);
  // Once everybody is done. `shed` is how many clients the frontends counted as shed.
  void CheckEnd(size_t shed);

 private:
  void CheckStream(Talker& listener, std::deque<Talker>& speakers);
  void CheckFlowIsEmpty(const Talker& speaker, const Talker& listener);
  void CheckReplays(const Talker& client);
  void CheckCause(const Talker& client, const ClosedConnection& closed);
  void CheckNowhereToGo(const Talker& client, const ClosedConnection& closed,
                        const std::vector<Time>& listed_since);
  void CheckSilentFor(const Talker& client, Duration span, Time until);
  const Talker* SessionOf(const Talker& client) const;

  FakeNetwork& network_;
  const Scenario& scenario_;
  World& world_;
  std::set<const Talker*> logged_;
  size_t logged_without_address_ = 0;
};

}  // namespace apilb
