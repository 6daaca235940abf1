#include "control/runtime/shed_log.h"

namespace apilb {

void ShedLog::Look(const std::list<Frontend>& frontends, Log& log, Time now) {
  for (const Frontend& frontend : frontends) {
    const FrontendTotals totals = frontend.totals();
    for (const CloseReason reason : {CloseReason::kMaxConnections, CloseReason::kNoDescriptors,
                                     CloseReason::kNoPorts, CloseReason::kPoolFull}) {
      const uint64_t clients = totals.closes[reason];
      Reported& last = reported_.try_emplace({&frontend, reason}, Reported{clients}).first->second;
      if (clients == last.clients || now < last.at + kPeriod) continue;
      log.Warning("clients_shed", {{"frontend", frontend.name()},
                                   {"clients", clients - last.clients},
                                   {"connections", frontend.connections()},
                                   {"reason", Name(reason)}});
      last = {clients, now};
    }
  }
}

}  // namespace apilb
