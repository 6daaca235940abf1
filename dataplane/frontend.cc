#include "dataplane/frontend.h"

#include <utility>

namespace apilb {

Frontend::Frontend(std::string name, int workers, const FrontendTotals& totals)
    : name_(std::move(name)), lanes_(workers) {
  admitted_.Add(totals.connections);
  lanes_[0].traffic.to_backend.Add(totals.bytes_to_backend);
  lanes_[0].traffic.to_client.Add(totals.bytes_to_client);
  AddEach(closes_, totals.closes);
}

FrontendTotals Frontend::totals() const {
  FrontendTotals totals{.connections = admitted_.value(), .closes = Values(closes_)};
  for (const Lane& lane : lanes_) {
    totals.bytes_to_backend += lane.traffic.to_backend.value();
    totals.bytes_to_client += lane.traffic.to_client.value();
  }
  return totals;
}

}  // namespace apilb
