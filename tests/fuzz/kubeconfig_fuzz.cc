// A kubeconfig gives either a printable error, or sources that are a file or data but never both.
#include <cstddef>
#include <cstdint>
#include <string>

#include "control/base/text.h"
#include "control/credentials/kubeconfig.h"
#include "dataplane/base/invariant.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto config = apilb::ParseKubeconfig({reinterpret_cast<const char*>(data), size}, "/k/c");
  if (!config.ok()) {
    const std::string message(config.status().message());
    APILB_INVARIANT(message.starts_with("--kubeconfig /k/c:"));
    APILB_INVARIANT(apilb::Printable(message) == message);
    return 0;
  }
  for (const auto& source : {config->ca, config->cert, config->key, config->token}) {
    APILB_INVARIANT(source.file.empty() || (source.data.empty() && source.file[0] == '/'));
  }
  // The name goes into a URL.
  APILB_INVARIANT(config->server_name.find_first_of("/@?# \r\n") == std::string::npos);
  return 0;
}
