#include "dataplane/shared/frontend.h"

#include <utility>

namespace apilb {

Frontend::Frontend(std::string name, SharedPool& pool, int workers, const FrontendTotals& totals,
                   Routing routing, FrontendRules rules)
    : name_(std::move(name)),
      pool_(pool),
      routing_(routing),
      rules_(std::move(rules)),
      per_worker_(workers),
      events_(totals.events),
      closes_(totals.closes) {
  per_worker_[0].traffic.to_backend.Add(totals.bytes_to_backend);
  per_worker_[0].traffic.to_client.Add(totals.bytes_to_client);
}

FrontendTotals Frontend::totals() const {
  FrontendTotals totals{.events = events_.Read(), .closes = closes_.Read()};
  for (const PerWorker& own : per_worker_) {
    totals.bytes_to_backend += own.traffic.to_backend.value();
    totals.bytes_to_client += own.traffic.to_client.value();
  }
  return totals;
}

Frontend::Example* Frontend::ExampleOf(CloseReason reason) {
  const auto* found = std::ranges::find(kRefusals, reason);
  return found != kRefusals.end() ? &examples_[found - kRefusals.begin()] : nullptr;
}

void Frontend::CountClose(CloseReason reason, const Address& client) {
  Example* example = ExampleOf(reason);
  auto expected = Example::State::kEmpty;
  if (example != nullptr && client != Address() &&
      example->state.compare_exchange_strong(expected, Example::State::kFilling)) {
    example->client = client;
    example->state = Example::State::kFull;
  }
  CountClose(reason);
}

std::optional<Address> Frontend::TakeExample(CloseReason reason) {
  Example* example = ExampleOf(reason);
  if (example == nullptr || example->state != Example::State::kFull) return std::nullopt;
  const Address client = example->client;
  example->state = Example::State::kEmpty;
  return client;
}

}  // namespace apilb
