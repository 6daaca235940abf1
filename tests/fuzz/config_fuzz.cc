// Any config file is refused with a printable error that has a line, or gives options that survive
// being handed over as text.
#include <cstddef>
#include <cstdint>
#include <string>

#include "control/base/text.h"
#include "control/config/config_file.h"
#include "control/config/pool_settings.h"
#include "dataplane/base/invariant.h"

namespace apilb {
namespace {

void CheckConfig(const std::string& text) {
  const absl::StatusOr<Config> config = ParseConfig(text, "file");
  if (!config.ok()) {
    const std::string message(config.status().message());
    APILB_INVARIANT(message.starts_with("file:") && Printable(message) == message);
    return;
  }
  const absl::StatusOr<Options> options = FromSettings(config->settings, PoolsOf(*config).value());
  if (!options.ok()) {
    APILB_INVARIANT(!Locate(options.status(), "file", *config).ok());
    return;
  }
  for (const PoolOptions& pool : options->pools) {
    const PoolOptions handed = PoolFromSettings(pool.name, ChangedPoolSettings(pool)).value();
    APILB_INVARIANT(AllPoolSettings(handed) == AllPoolSettings(pool));
  }
  const Settings settings = ToSettings(*options);
  const absl::StatusOr<Options> again = FromSettings(settings);
  APILB_INVARIANT(again.ok() && ToSettings(*again) == settings);
}

}  // namespace
}  // namespace apilb

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  apilb::CheckConfig({reinterpret_cast<const char*>(data), size});
  return 0;
}
