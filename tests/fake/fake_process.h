#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "dataplane/base/address.h"
#include "dataplane/kernel/kernel.h"
#include "tests/fake/fake_network.h"

namespace apilb {

// Aborts unless `held`, saying which `rule` the code under test broke.
void Require(bool held, std::string_view rule);

struct FakePipe {
  size_t capacity = 0;
  std::string bytes;
};

// The descriptor table that the FakeKernels of one process share. It outlives them, as descriptors
// outlive exec. Like Linux it hands out the lowest free number, so stale numbers soon mean
// something else.
class FakeProcess {
 public:
  struct Entry {
    FakeSocket* socket = nullptr;
    std::optional<Address> listener;
    std::shared_ptr<FakePipe> pipe;
    const Kernel* user = nullptr;  // The one that has submitted requests on it.
    bool closing = false;
  };

  explicit FakeProcess(FakeNetwork& network) : network_(network) {}

  FakeNetwork& network() { return network_; }
  // Returns a listening socket.
  int Listen(const Address& address);

  // Whether `count` more descriptors fit under the limit.
  bool HasRoom(size_t count) { return entries_.size() + count <= network_.faults().descriptors; }
  int Open(Entry entry);
  // The descriptor must be open.
  Entry& at(int descriptor);
  void Close(int descriptor, Ending ending);
  // Forgets that `kernel` used any descriptor.
  void Disown(const Kernel& kernel);

  size_t open_sockets() const;  // Without listeners.
  size_t open_pipe_ends() const;

 private:
  FakeNetwork& network_;
  std::map<int, Entry> entries_;
};

}  // namespace apilb
