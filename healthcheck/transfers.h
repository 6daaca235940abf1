#pragma once

#include <array>
#include <memory>

#include "absl/status/statusor.h"
#include "dataplane/clock.h"
#include "dataplane/descriptor.h"

namespace apilb {

// Drives any number of Channels, which it must outlive. One thread uses it and them, and must block
// SIGPIPE.
class Transfers {
 public:
  static absl::StatusOr<std::unique_ptr<Transfers>> Create();
  ~Transfers();

  // Sleeps until a channel can move, Wake is called or `limit` has passed. Then moves the channels.
  void Turn(Duration limit);
  // Any thread may call this.
  void Wake();

 private:
  friend class CurlChannel;
  explicit Transfers(void* multi) : multi_(multi) {}

  // A close-on-exec TCP socket, or -1 with errno set.
  int OpenSocket(int family);
  void FillReserve();

  void* const multi_;  // A CURLM.
  // Given up one by one when clients have taken every other descriptor.
  std::array<Descriptor, 4> reserve_;
};

}  // namespace apilb
