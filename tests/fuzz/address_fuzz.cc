// Whatever is accepted as an address survives being written and read again, in every form.
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "dataplane/base/address.h"
#include "dataplane/base/invariant.h"

namespace apilb {
namespace {

void CheckRoundTrips(const Address& address) {
  const absl::StatusOr<Address> reread = Address::Parse(address.ToString());
  APILB_INVARIANT(reread.ok() && *reread == address);
  APILB_INVARIANT(Address::FromIp(address.ip(), address.port()) == address);
  sockaddr_storage storage{};
  address.ToSockaddr(storage);
  APILB_INVARIANT(storage.ss_family == address.family());
  APILB_INVARIANT(Address::FromSockaddr(reinterpret_cast<sockaddr*>(&storage)) == address);
}

void CheckSplit(std::string_view text, const HostPort& split) {
  APILB_INVARIANT(text.find(split.host) != std::string_view::npos);
  if (!split.port) return;
  const bool needs_brackets = split.host.find(':') != std::string::npos;
  const std::string host = needs_brackets ? "[" + split.host + "]" : split.host;
  const absl::StatusOr<HostPort> again = SplitHostPort(host + ":" + std::to_string(*split.port));
  APILB_INVARIANT(again.ok() && again->host == split.host && again->port == split.port);
}

void CheckAddressText(std::string_view text) {
  const absl::StatusOr<HostPort> split = SplitHostPort(text);
  if (split.ok()) CheckSplit(text, *split);
  if (const std::optional<Address> ip = Address::FromIp(text, 1)) CheckRoundTrips(*ip);

  const absl::StatusOr<Address> address = Address::Parse(text);
  if (!address.ok()) return;
  // inet_pton stops at a NUL, which would let anything follow one.
  APILB_INVARIANT(text.find('\0') == std::string_view::npos);
  APILB_INVARIANT(split.ok() && split->port == address->port());
  CheckRoundTrips(*address);
}

}  // namespace
}  // namespace apilb

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  apilb::CheckAddressText({reinterpret_cast<const char*>(data), size});
  return 0;
}
