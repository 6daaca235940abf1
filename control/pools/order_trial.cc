#include "control/pools/order_trial.h"

#include <utility>

namespace apilb {

void OrderTrial::Advance(const std::vector<Address>& addresses, const Method& method,
                         bool ever_admitted, Time now) {
  if (addresses.empty()) return;
  if (!prober_) prober_ = method.start().value_or(nullptr);
  if (!prober_) return;
  if (std::exchange(probed_, addresses) != addresses) prober_->SetBackends(addresses);
  for (const ProbeReport& report : prober_->TakeReports()) {
    Health& health = found_.try_emplace(report.backend, now).first->second;
    health.OnProbe(report.verdict, method.check, ever_admitted, now);
  }
}

}  // namespace apilb
