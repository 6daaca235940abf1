#pragma once

#include <array>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "dataplane/base/address.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/descriptor.h"
#include "healthcheck/transport/tls_settings.h"

namespace apilb {

class CurlChannel;

// An event loop on libcurl's multi interface, which drives any number of CurlChannels and must
// outlive them. One thread uses the loop and its channels, and that thread must block SIGPIPE.
class Transfers {
 public:
  // Connections come from the first of `sources` that has their family and that this host has.
  static absl::StatusOr<std::unique_ptr<Transfers>> Create(std::vector<Address> sources = {});
  ~Transfers();

  // Sleeps until a channel's socket is ready, Wake is called or `limit` has passed. Then serves a
  // bounded number of ready sockets, at a cost that does not depend on the idle ones. Returns false
  // if more may be ready.
  bool Turn(Duration limit);
  // Ends the sleep in Turn. Any thread may call this.
  void Wake();

 private:
  friend class CurlChannel;
  struct Callbacks;

  Transfers(void* multi, std::vector<Address> sources)
      : multi_(multi), sources_(std::move(sources)) {}

  // A close-on-exec TCP socket, or -1 with errno set. With `outside_range` it is bound to a port
  // above those that clients' connections can take, if there is one.
  int OpenSocket(int family, bool outside_range);
  bool Bind(int socket, int family, uint16_t port) const;
  void FillReserve();
  // libcurl does not watch a connection between requests. These do, for its end only.
  void WatchIdle(int socket, CurlChannel& channel);
  void UnwatchIdle(int socket);
  // Takes a socket away from libcurl, and leaves a harmless descriptor under its number.
  Descriptor TakeFromCurl(int socket);

  void* const multi_;  // A CURLM.
  const std::vector<Address> sources_;
  Descriptor epoll_;
  Descriptor doorbell_;
  Time timeout_at_ = kNever;          // When libcurl wants to be called.
  std::map<int, CurlChannel*> idle_;  // By socket.
  TlsSettings::Cache tls_settings_;
  uint16_t spare_ports_used_ = 0;
  // Spare descriptors, closed one by one to make room when clients have taken all the others.
  std::array<Descriptor, 4> reserve_;
};

}  // namespace apilb
