// The seam between a worker and the kernel. It has three implementations: io_uring, epoll, and a
// seeded fake in the tests. One set of contract tests holds all three to what is written here.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "dataplane/base/address.h"
#include "dataplane/base/clock.h"

namespace apilb {

// Something to wait for on a socket. A socket has at most one input request (the first three) and
// one kWritable at a time. A request lasts until its `last` completion, or until Close.
enum class Request : uint8_t {
  // Many completions, each with a new socket or -errno. An error that is not `last` is -EMFILE and
  // means that one client was reset to keep descriptors in reserve.
  kAccept,
  // Many completions with bytes, in order. The last has no bytes: 0 for FIN, or -errno. What
  // arrived before a reset is delivered before the error.
  kReceive,
  // One completion, once there are bytes, a FIN or an error to read. It may be spurious.
  kReadable,
  // One completion, once a connect has ended, or once there is room or an error after a write that
  // came up short. It may be spurious, except for a connect. The result is 0, or negative if the
  // socket may have failed; TakeError then tells.
  kWritable,
};

struct Completion {
  Request request = Request::kAccept;
  bool last = false;
  bool lasting = false;  // Its bytes stay valid until the next Wait.
  int socket = -1;
  uint32_t owner = 0;  // As given to Submit.
  int result = 0;
  const char* bytes =
      nullptr;  // Of a kReceive: `result` bytes, valid at least until the next Next.
};

// One send of a batch.
struct Outgoing {
  int socket = -1;
  int result = 0;
  std::string_view bytes;
};

inline constexpr size_t kMaxOutgoing = 32;

// Both ends of a kernel pipe.
struct Pipe {
  int read_end = -1;
  int write_end = -1;
};

// How the bytes sent on a socket are getting on.
struct Delivery {
  bool pending = false;  // Some wait for an acknowledgement, or for the peer to read.
  // For how long the peer's host has been silent, if it has been asked several times meanwhile. One
  // that has merely stopped reading still answers.
  Duration unanswered{};
  uint32_t retransmissions = 0;  // Since the connect.
  Duration round_trip{};
};

// Local ports, with both ends included. The default stands for whichever the kernel chooses.
struct PortRange {
  bool known() const { return first != 0; }

  uint16_t first = 0;
  uint16_t last = 0;

  friend bool operator==(const PortRange&, const PortRange&) = default;
};

// Where a connect comes from.
struct Origin {
  Address source;  // A wildcard leaves it to the kernel. Its port is 0.
  PortRange ports;
  bool transparent = false;  // The source need not be an address of this host.
};

enum class Ending : uint8_t {
  kOrderly,   // What was sent is still delivered, then FIN. Unread input makes it a reset.
  kReset,     // The peer gets RST, and what it has not yet received is lost.
  kKeepOpen,  // Nothing is closed: the socket goes back to the caller, with its input unread.
};

// Nothing here blocks, except Wait and Pause, and nothing calls back. Calls that return an int
// return -errno on failure, and -EAGAIN when they cannot go on now. A socket reports its failure
// once, to whichever call comes first; after that it reads as FIN and writes fail with -EPIPE.
//
// Used on the thread that made it, except for Wake. Destroying it ends every request and finishes
// every Close; other sockets stay open.
class Kernel {
 public:
  virtual ~Kernel() = default;

  virtual Time Now() = 0;

  // Returns when there may be completions, after a Wake, or at the deadline. It may also return at
  // one that an earlier call was given. Call it only once Next has returned false.
  virtual void Wait(Time deadline) = 0;
  // Sleeps for about that long, whatever arrives.
  virtual void Pause(Duration span) = 0;
  // Takes one of the completions that Wait found. Their number is bounded, however busy peers are.
  virtual bool Next(Completion& completion) = 0;
  // Makes the current or the next Wait return. Any thread may call it.
  virtual void Wake() = 0;

  // All requests on one socket have the same owner.
  virtual void Submit(Request request, int socket, uint32_t owner) = 0;
  // Asks the socket's kAccept or kReceive to end, with -ECANCELED unless it ends otherwise first.
  // Sockets and bytes may still arrive before that.
  virtual void Cancel(int socket) = 0;
  // Ends the socket's requests with no further completion, and closes it by the next Wait.
  // kKeepOpen needs a socket with no kAccept or kReceive, which could be holding input.
  virtual void Close(int socket, Ending ending) = 0;

  // Returns a socket that has begun to connect. Submit kWritable to learn the outcome, or try Send,
  // which gives -EAGAIN until then. With `send_follows`, the handshake's last packet may wait to
  // travel with the first bytes. -EADDRNOTAVAIL means that `origin` has no port free, and -ENODEV
  // that it names an address that this host lacks.
  virtual int Connect(const Address& address, bool send_follows, const Origin& origin = {}) = 0;
  // The ports that Connect chooses from. Not known if it cannot be held to a part of them.
  virtual PortRange EphemeralPorts() = 0;
  // Turns TCP keepalive on for a socket from Connect. Accepted sockets have it already.
  virtual void KeepAlive(int socket) = 0;
  // While on, a socket holds at most a few hundred KiB of unread bytes, which is enough for a near
  // peer. Turn it on before any arrive. It does nothing on a kernel where it would slow the peer.
  virtual void LimitUnread(int socket, bool on) = 0;
  // An accepted socket takes little more than it can send at once. This lets it take several
  // chunks, which saves wake-ups for a peer that reads.
  virtual void TakeMoreUnsent(int socket) = 0;
  // Returns how many bytes the socket took. Fewer than all means that it is full.
  virtual int Send(int socket, std::string_view bytes) = 0;
  // Like a Send for each, in less time. There are at most kMaxOutgoing, all to different sockets.
  virtual void SendEach(std::span<Outgoing> batch) {
    for (Outgoing& outgoing : batch) outgoing.result = Send(outgoing.socket, outgoing.bytes);
  }
  virtual void SendFin(int socket) = 0;

  // These two read a socket that has no kReceive. Peek copies bytes and leaves them unread; it
  // returns 0 for FIN. Skip consumes bytes that Peek has shown.
  virtual int Peek(int socket, std::span<char> buffer) = 0;
  virtual void Skip(int socket, size_t count) = 0;

  // Empty when out of descriptors, or when the pipe cannot be given about this capacity.
  virtual std::optional<Pipe> OpenPipe(size_t capacity) = 0;
  virtual void ClosePipe(Pipe pipe) = 0;
  // Moves up to `limit` bytes from a socket that has no kReceive into an empty pipe. 0 is FIN.
  virtual int FillPipe(int socket, Pipe pipe, size_t limit) = 0;
  // Moves up to `count` bytes, which the pipe holds, to a socket, as Send does.
  virtual int SendPipe(Pipe pipe, int socket, size_t count) = 0;
  // Fills `buffer` from a pipe that holds at least that much.
  virtual void ReadPipe(Pipe pipe, std::span<char> buffer) = 0;

  // 0, or the failure that the socket has not yet reported.
  virtual int TakeError(int socket) = 0;
  // Bytes sent, counting a FIN as one, that the peer's kernel has not acknowledged. Meaningless
  // once the socket has failed.
  virtual size_t Unacknowledged(int socket) = 0;
  virtual Delivery CheckDelivery(int socket) = 0;
  // If the socket has unread bytes, how long ago the latest arrived.
  virtual std::optional<Duration> UnreadAge(int socket) = 0;
  virtual std::optional<Address> PeerAddress(int socket) = 0;
  // The address that an accepted socket's peer has connected to.
  virtual std::optional<Address> OwnAddress(int socket) = 0;
};

}  // namespace apilb
