#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "control/virtual_ip/clients/client_freeing.h"
#include "dataplane/base/address.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/descriptor.h"

namespace apilb {

// Runs a ClientFreeing on the thread apilb-clients. The election's thread may wait for the kernel's
// lock on interfaces while pods come and go, which must not delay the news of a client. And neither
// a census nor 100,000 prods may delay the election.
//
// The AddressKeeper owns it, and only its thread calls it. The calls are ClientFreeing's, and take
// effect in order. None waits for the other thread.
class FreeingThread {
 public:
  // `send` runs on the new thread.
  static absl::StatusOr<std::unique_ptr<FreeingThread>> Start(
      const std::vector<Address>& addresses, std::shared_ptr<NewClients> new_clients,
      ClientFreeing::Send send);
  ~FreeingThread();

  // These three cost nothing when there is no news.
  void SetPeers(std::vector<Address> peers);
  void OnHeldElsewhere();
  void SetUnadmittedHolder(const std::optional<Address>& peer);

  // The message is lost if thousands are waiting already.
  void OnMessage(const Address& peer, std::string_view bytes);
  void OnTaken();
  // It lists the connections that are left before it returns, so they may be closed afterwards.
  void OnLost();

 private:
  using Call = std::function<void(ClientFreeing&, Time now)>;

  FreeingThread(std::vector<Address> addresses, ClientFreeing freeing, Descriptor wakeup);
  void Post(Call call, bool may_be_lost = false);
  void Run();

  const std::vector<Address> addresses_;
  const Descriptor wakeup_;
  std::vector<Address> peers_;
  std::optional<Address> unadmitted_holder_;
  bool has_left_clients_ = false;
  ClientFreeing freeing_;  // Only the new thread uses it.
  std::atomic<bool> ending_ = false;

  std::mutex mutex_;
  std::vector<Call> calls_;  // Guarded by the mutex.

  std::thread thread_;
};

}  // namespace apilb
