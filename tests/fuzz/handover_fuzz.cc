// A handover that is accepted can be written again, and a registry can run from it.
#include "control/handover/handover.h"
#include "dataplane/base/invariant.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto handover = apilb::DecodeHandover({reinterpret_cast<const char*>(data), size});
  if (!handover.ok()) return 0;
  APILB_INVARIANT(apilb::DecodeHandover(apilb::EncodeHandover(*handover)) == handover);
  if (handover->pools.empty()) return 0;
  const apilb::RegistrySnapshot& snapshot = handover->pools.front().registry;

  static apilb::Log log(apilb::LogFormat::kJson, [](std::string_view) {});
  const apilb::PoolOptions options{.backends = {"cp-1"}, .discover = true};
  const auto never = [](const apilb::Address&) { return false; };
  const apilb::Time now(std::chrono::seconds(14));
  apilb::Registry registry(options, 1, {never, never}, log, snapshot, now);
  for (const auto& [address, tracked] : registry.backends()) tracked.backend().Hold();
  registry.CloseDue({[](const auto&, size_t count, auto) { return count; },
                     [](const auto&) { return apilb::kLongAgo; }},
                    now);
  APILB_INVARIANT(registry.Status(now).size() >= snapshot.backends.size());
  return 0;
}
