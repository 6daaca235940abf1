// An accepted backend, frontend or duration has a canonical form that reads back the same, and an
// error is safe to print.
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "control/base/text.h"
#include "control/specs.h"
#include "dataplane/base/invariant.h"

namespace apilb {
namespace {

template <typename Value>
bool Accepted(const absl::StatusOr<Value>& result) {
  const std::string message(result.status().message());
  APILB_INVARIANT(Printable(message) == message);
  return result.ok();
}

void CheckSpecs(std::string_view text) {
  if (const auto backend = ParseBackendSpec(text, 6443); Accepted(backend)) {
    APILB_INVARIANT(Printable(backend->host) == backend->host);
    APILB_INVARIANT(ParseBackendSpec(backend->ToString(), 1) == backend);
  }
  if (const auto frontend = ParseFrontendSpec(text, 6443); Accepted(frontend)) {
    const std::string name = frontend->name.empty() ? "" : frontend->name + "=";
    const std::string where = frontend->address ? frontend->address->ToString() : "systemd";
    APILB_INVARIANT(ParseFrontendSpec(name + where, 1) == frontend);
  }
  if (const auto duration = ParseDuration(text); Accepted(duration)) {
    APILB_INVARIANT(ParseDuration(FormatDuration(*duration)) == duration);
  }
}

}  // namespace
}  // namespace apilb

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  apilb::CheckSpecs({reinterpret_cast<const char*>(data), size});
  return 0;
}
