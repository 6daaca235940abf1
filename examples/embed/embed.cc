// A program with a balancer inside, as a cluster tool would have. It prints the address to point
// clients at, then takes orders from standard input until that ends:
//
//   add ADDRESS
//   remove ADDRESS
//   status
#include <iostream>
#include <string>

#include "control/options.h"
#include "control/server.h"

namespace {

absl::Status Obey(apilb::Server& server, const std::string& order) {
  if (order == "status") {
    for (const apilb::BackendStatus& backend : server.status().backends) {
      std::cout << backend.address << ' ' << backend.health << '\n';
    }
    return absl::OkStatus();
  }
  std::string address;
  if (order == "add" && std::cin >> address) return server.Add({.address = address}).status();
  if (order == "remove" && std::cin >> address) return server.Remove(address).status();
  return absl::InvalidArgumentError("say add ADDRESS, remove ADDRESS or status");
}

}  // namespace

int main() {
  apilb::Options options;
  options.listen = {"127.0.0.1:0"};  // Any free port.
  options.control_socket.clear();    // This program is the only one to give orders.

  const auto started = apilb::Server::Start(options);
  if (!started.ok()) {
    std::cerr << started.status().message() << '\n';
    return 1;
  }
  apilb::Server& server = **started;
  std::cout << server.status().frontends.front().address << '\n';

  for (std::string order; std::cin >> order;) std::cout << Obey(server, order) << '\n';
  server.Stop();
}
