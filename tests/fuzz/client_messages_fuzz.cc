// Whatever a peer sends about its clients, a message survives being written again, and the ledger
// counts what it holds. The input is a series of messages, each after a byte that gives its sender
// and one that gives its length.
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "control/virtual_ip/clients/client_ledger.h"
#include "control/virtual_ip/clients/client_messages.h"
#include "dataplane/base/invariant.h"

namespace apilb {
namespace {

std::optional<ClientMessage> CheckClientMessage(std::string_view bytes) {
  std::optional<ClientMessage> message = ReadClientMessage(bytes);
  if (!message) return message;
  APILB_INVARIANT(ClientsThatFit(message->clients) == message->clients.size());
  APILB_INVARIANT(bytes.starts_with(WriteClientMessage(*message)));
  return message;
}

void CheckClientMessages(std::string_view bytes) {
  CheckClientMessage(bytes);
  ClientLedger ledger;
  Time now{};
  size_t told = 0;
  while (bytes.size() >= 2) {
    const Address sender = Address().WithPort(bytes[0] & 0x0f);
    now += std::chrono::seconds(bytes[0] & 0xf0);
    const std::string_view one = bytes.substr(2, static_cast<uint8_t>(bytes[1]));
    bytes.remove_prefix(2 + one.size());
    if (const std::optional<ClientMessage> message = CheckClientMessage(one)) {
      ledger.Record(sender, *message, now);
      told += message->clients.size();
    }
    APILB_INVARIANT(ledger.Expire(now) > now && ledger.size() <= told);
  }
  APILB_INVARIANT(ClientLedger(ledger).TakeAll().size() <= ledger.size());
  ledger.Expire(now + ClientLedger::kMemory);
  APILB_INVARIANT(ledger.size() == 0);
}

}  // namespace
}  // namespace apilb

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  apilb::CheckClientMessages({reinterpret_cast<const char*>(data), size});
  return 0;
}
