#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "control/base/log.h"
#include "control/options.h"
#include "control/virtual_ip/clients/freeing_thread.h"
#include "control/virtual_ip/election/election.h"
#include "control/virtual_ip/election_report.h"
#include "control/virtual_ip/held_address.h"
#include "control/virtual_ip/link.h"
#include "control/virtual_ip/shared_ports.h"
#include "control/virtual_ip/virtual_ip_memory.h"
#include "dataplane/base/descriptor.h"

namespace apilb {

// Runs the Election for --virtual-ip: it gives it what the link and the kernel say, and carries out
// its steps. That happens on a thread of its own, so a busy control thread never moves the address.
//
// VirtualIp owns it. Any thread may call it, and no call waits for I/O.
class AddressKeeper {
 public:
  // The keeper's thread calls these, so they must not block or take the control thread's lock.
  struct Hooks {
    std::function<Time()> last_turn;    // Of the worker that is furthest behind.
    std::function<uint32_t()> clients;  // The open connections to the virtual addresses.
    std::function<void()> notify;       // The report has changed.
  };

  // Checks that this machine can hold the addresses, and fails with the remedy if not. It sends
  // nothing and changes nothing, so a rehearsal may call it. `log` must outlive the keeper.
  static absl::StatusOr<std::unique_ptr<AddressKeeper>> Open(
      const Options& options, const VirtualIpMemory& memory, Listeners& listeners,
      std::shared_ptr<NewClients> new_clients, Log& log);
  // Gives up the addresses at once, if Start was called. A reload execs without calling it.
  ~AddressKeeper();

  // Steers the shared ports if the addresses are still on this machine. A reload calls it before
  // Start, and before it closes the previous process's steering links.
  absl::Status SteerInherited();
  // Joins the election. Call it once.
  void Start(Hooks hooks);

  void set_can_serve(bool can_serve);
  // These four are the Election's.
  void Admit(const Address& peer, const MacAddress& mac);
  bool Release();
  void Stop();
  void OnClientsGone();

  ElectionReport report() const;
  VirtualIpMemory memory() const;

 private:
  AddressKeeper(const Options& options, const VirtualIpMemory& memory, Log& log);
  void Wake() const;
  void Tell(const std::function<void(Time now)>& call);

  void Run();
  Time Turn(Time now);
  void Sleep(Time until);
  absl::Status LookAtInterface();
  void SetLink(std::unique_ptr<Link> link);
  void LookAtAddresses();
  void Receive(Time now);
  void ChangeAddresses(const ElectionSteps& steps, bool holds, Time now);
  void Send(const ElectionSteps& steps, uint8_t router_id, const std::vector<Address>& unicast);
  std::vector<Address> AdmittedPeers(Time now) const;
  std::optional<Address> UnadmittedHolder(Time now) const;
  std::vector<Address> UnicastTargets(Time now) const;
  ElectionReport Describe(Time now) const;
  void Publish(Time now);

  const std::vector<Address> addresses_;  // With port 0.
  const std::string interface_name_;      // From --virtual-ip-interface.
  const std::vector<Address> listed_peers_;
  Log& log_;
  const Descriptor wakeup_;
  Descriptor machine_lock_;  // Keeps a second apilb on this machine from using the address.
  Hooks hooks_;
  std::atomic<bool> started_ = false;
  std::atomic<bool> ending_ = false;
  std::atomic<bool> can_serve_ = false;

  // Once it runs, only the keeper's thread uses these.
  std::vector<HeldAddress> held_;       // In the order of `addresses_`.
  std::vector<AddressOnLink> on_link_;  // The same, or empty while the interface is missing.
  std::unique_ptr<Link> link_;          // Null while `on_link_` is empty.
  Time look_at_ = kLongAgo;             // When to ask the kernel again without any news.
  SharedPorts shared_ports_;
  std::mutex link_mutex_;  // Held to replace `link_`, and by the FreeingThread to send on it.
  std::unique_ptr<FreeingThread> freeing_;
  MachineFacts facts_;
  std::string foreign_here_;
  std::string link_failure_;
  std::string hold_failure_;
  uint64_t takeovers_;
  uint32_t hellos_sent_ = 0;

  mutable std::mutex mutex_;  // Guards the rest, and is never held during I/O that can wait.
  Election election_;
  ElectionReport report_;
  std::string state_;  // What `report_.since` refers to.

  std::thread thread_;
};

}  // namespace apilb
