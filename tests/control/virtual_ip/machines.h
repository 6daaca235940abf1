// Network namespaces on one Ethernet link, for the tests of the kernel's mechanisms.
#pragma once

#include <array>
#include <chrono>
#include <functional>
#include <string>

#include "dataplane/base/address.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/descriptor.h"
#include "gtest/gtest.h"

namespace apilb {

// Runs each test once for IPv4 and once for IPv6, on machines 1 to 3, which have the interface
// "wire". The test's thread starts on machine 1. It needs root, and is skipped otherwise.
class MachinesTest : public testing::TestWithParam<int> {
 protected:
  static constexpr uint16_t kPort = 6443;

  void SetUp() override;
  void TearDown() override;

  static bool ipv4() { return GetParam() == AF_INET; }
  static Address Host(int number, uint16_t port = 0);
  static Address Virtual() { return Host(100, kPort); }

  // Sockets and commands belong to that machine from here on.
  void On(int machine);
  // Runs a shell command, which must succeed, and returns its output.
  static std::string Shell(const std::string& command);

  // Listens on every address, as a stock apiserver does.
  static Descriptor ListenOnWildcard();
  // Invalid if the connection is refused or takes over 3 s.
  static Descriptor Dial(const Address& address);
  // Invalid if no client waits.
  static Descriptor Accept(const Descriptor& listener);
  static bool IsReset(const Descriptor& socket, Duration patience);
  static bool Eventually(const std::function<bool()>& condition);

 private:
  Descriptor home_;
  std::array<Descriptor, 4> machines_;  // The first is the switch.
};

std::string NameOfFamily(const testing::TestParamInfo<int>& info);

}  // namespace apilb
