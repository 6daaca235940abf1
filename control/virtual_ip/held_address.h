// Adds a virtual address to a network interface and removes it, over netlink.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "dataplane/base/address.h"
#include "dataplane/base/descriptor.h"

namespace apilb {

using MacAddress = std::array<uint8_t, 6>;

// The Ethernet interface on which a virtual address is held, as it was when it was looked up.
struct NetworkInterface {
  int index = 0;
  std::string name;
  MacAddress mac{};
  bool has_carrier = false;  // The interface is up, and so is its link.
  // This machine's own address there, in the virtual address's family and with port 0. It is in the
  // same network as the virtual address if the interface has such an address.
  Address own;
  std::optional<Address> link_local;  // Only for IPv6, and only once it may be used as a source.

  friend bool operator==(const NetworkInterface&, const NetworkInterface&) = default;
};

// Finds the interface called `name`, or, if that is empty, the one whose network holds `address`.
// An error names the remedy. It is NotFound if the interface or its own address is missing, which
// may pass, as while a machine boots.
absl::StatusOr<NetworkInterface> FindInterface(const Address& address, const std::string& name);

// Whether an address is on this machine.
struct AddressPresence {
  enum class Owner : uint8_t {
    kNobody,
    kApilb,  // Added by this process, or by one before a reload or a crash.
    kOther,  // On some interface and not apilb's. This wins if apilb's own is there too.
  };

  Owner owner = Owner::kNobody;
  std::string interface;  // The name of the interface that has it.
};

// One virtual address. All state is in the kernel, where apilb's own address is known by its route
// metric and its short lifetime, so a new process carries on where the last one ended. For the same
// reason the destructor removes nothing. One thread at a time may use it.
//
// It never changes an address that is not apilb's. All that it adds expires by itself within
// kLifetime. The address is never chosen as a source, not even for clients on this machine that
// dial it, so that a reset from the next holder can reach them.
class HeldAddress {
 public:
  static constexpr std::chrono::seconds kLifetime{3};

  // Fails, with the remedy, without CAP_NET_ADMIN. Changes nothing. The port is ignored.
  static absl::StatusOr<HeldAddress> Open(const Address& address);

  const Address& address() const { return address_; }  // With port 0.

  absl::StatusOr<AddressPresence> Look() const;

  // Adds the address, or renews apilb's own. It is AlreadyExists if the address is another's.
  // Adding an IPv6 address waits for the kernel to finish with it, for at most 20 ms.
  absl::Status Add(const NetworkInterface& interface);
  // Gives the address a whole lifetime again. It is NotFound if the address has expired or was
  // deleted, since a peer may have taken it by now, and AlreadyExists if it is another's.
  absl::Status Renew(const NetworkInterface& interface);
  // Removes apilb's own address from whichever interface has it. It is no error if none has.
  absl::Status Remove();

  // Becomes readable when an address or a link changes.
  int news_socket() const { return news_.get(); }
  // Reads the news. Returns whether Look or FindInterface may now answer otherwise. Renewals are no
  // news.
  bool TakeNews();

 private:
  HeldAddress(const Address& address, Descriptor news);
  absl::Status Hold(const NetworkInterface& interface, bool may_add);

  Address address_;
  Descriptor news_;
};

}  // namespace apilb
