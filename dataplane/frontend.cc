#include "dataplane/frontend.h"

#include <utility>

namespace apilb {

Frontend::Frontend(std::string name, PublishedSet& backends, int workers,
                   const FrontendTotals& totals, Routing routing)
    : name_(std::move(name)),
      backends_(backends),
      routing_(routing),
      lanes_(workers),
      events_(totals.events),
      closes_(totals.closes) {
  lanes_[0].traffic.to_backend.Add(totals.bytes_to_backend);
  lanes_[0].traffic.to_client.Add(totals.bytes_to_client);
}

FrontendTotals Frontend::totals() const {
  FrontendTotals totals{.events = events_.Read(), .closes = closes_.Read()};
  for (const Lane& lane : lanes_) {
    totals.bytes_to_backend += lane.traffic.to_backend.value();
    totals.bytes_to_client += lane.traffic.to_client.value();
  }
  return totals;
}

}  // namespace apilb
