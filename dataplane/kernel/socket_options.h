// The options that apilb sets on TCP sockets.
#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

namespace apilb {

inline bool SetOption(int socket, int level, int name, int value) {
  return setsockopt(socket, level, name, &value, sizeof value) == 0;
}

// Turns on TCP keepalive, which finds a dead peer after 30 s of silence and 15 probes, 5 s apart.
// With fewer probes, a lossy path would cut quiet connections: at 20% loss each way, three in a row
// fail one time in 21.
//
// TCP sends no keepalive probes while data is unacknowledged. TCP_THIN_LINEAR_TIMEOUTS keeps the
// first retransmissions from backing off, so that a lone message gets about as many tries in the
// same time.
inline bool SetKeepAlive(int socket) {
  SetOption(socket, IPPROTO_TCP, TCP_THIN_LINEAR_TIMEOUTS, 1);
  return SetOption(socket, IPPROTO_TCP, TCP_KEEPIDLE, 30) &&
         SetOption(socket, IPPROTO_TCP, TCP_KEEPINTVL, 5) &&
         SetOption(socket, IPPROTO_TCP, TCP_KEEPCNT, 15) &&
         SetOption(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
}

// Lets the socket bind an address, of either family, that this host lacks. This needs CAP_NET_RAW
// or CAP_NET_ADMIN.
inline bool SetTransparent(int socket) { return SetOption(socket, IPPROTO_IP, IP_TRANSPARENT, 1); }

// Turns off Nagle's algorithm. The original sender has already chosen its packets, and a relay that
// waits for more bytes only adds delay.
inline bool SetNoDelay(int socket) { return SetOption(socket, IPPROTO_TCP, TCP_NODELAY, 1); }

}  // namespace apilb
