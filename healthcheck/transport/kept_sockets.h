#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "dataplane/base/address.h"
#include "dataplane/base/descriptor.h"

namespace apilb {

// Holds the sockets of one pool's probe connections while no Prober runs, as during a reload or a
// change of the pool's settings. A Prober leaves them here when it ends, and the next one makes
// each an OldConnection. Thread-safe.
class KeptSockets {
 public:
  // Does nothing with an empty `socket`.
  void Put(const Address& backend, Descriptor socket) {
    const std::lock_guard lock(mutex_);
    if (socket.valid()) sockets_[backend] = std::move(socket);
  }
  // The result is empty if no socket leads to that backend.
  Descriptor Take(const Address& backend) {
    const std::lock_guard lock(mutex_);
    auto node = sockets_.extract(backend);
    return node ? std::move(node.mapped()) : Descriptor();
  }
  // Closes the sockets of the backends for which `unwanted` returns true.
  void CloseIf(const std::function<bool(const Address&)>& unwanted) {
    const std::lock_guard lock(mutex_);
    std::erase_if(sockets_, [&](const auto& entry) { return unwanted(entry.first); });
  }
  // Lists the sockets without giving them up, so that they are still here if a reload fails.
  std::vector<std::pair<Address, int>> List() const {
    const std::lock_guard lock(mutex_);
    std::vector<std::pair<Address, int>> all;
    all.reserve(sockets_.size());
    for (const auto& [backend, socket] : sockets_) all.emplace_back(backend, socket.get());
    return all;
  }

 private:
  mutable std::mutex mutex_;
  std::map<Address, Descriptor> sockets_;
};

}  // namespace apilb
