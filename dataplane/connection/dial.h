#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "dataplane/connection/context.h"
#include "dataplane/connection/peer.h"
#include "dataplane/shared/connection_record.h"
#include "dataplane/shared/reasons.h"
#include "dataplane/wire/client_hello.h"
#include "dataplane/wire/proxy_header.h"

namespace apilb {

// A Dial finds a backend for a new connection, and hides the ones that fail from the client.
//
// It makes attempts, at most one on each backend. A failed attempt is replaced at once, a slow
// connect is raced, and a ClientHello that meets silence is hedged. The first backend to send
// anything but a fatal alert wins. Client bytes that are not a ClientHello go to one backend only,
// so they end the search too.
//
// It owns its attempts' sockets, and counts in their backends' connections().
class Dial {
 public:
  static constexpr Duration kRaceAfter = std::chrono::milliseconds(250);
  static constexpr Duration kHedgeAfter = std::chrono::seconds(1);
  static constexpr int kMostAlertReplays = 2;
  // How often a client that waits for room looks for it.
  static constexpr Duration kRoomTick = std::chrono::milliseconds(100);

  // The attempt that the connection commits to. The caller takes over its socket and its count.
  struct Winner {
    Backend* backend = nullptr;
    Peer peer;
    FlowRecord to_backend;
    FlowRecord to_client;
    bool accepted_hello = false;  // It has answered a ClientHello, and not with an alert.
  };

  // Exactly one of: there is a winner, there is nowhere to go, or call again by the deadline.
  struct Progress {
    std::optional<Winner> winner;
    std::optional<CloseReason> failure;
    Time deadline = kNever;
  };

  // `frontend` and `client` must outlive it.
  Dial(const Frontend& frontend, Client& client, int client_socket)
      : frontend_(frontend), client_(client), client_socket_(client_socket) {}

  // Until this it only takes in the client's bytes. No attempt starts after `give_up_at`.
  void Begin(SharedPool& pool, Time give_up_at) {
    pool_ = &pool;
    give_up_at_ = give_up_at;
  }
  Time give_up_at() const { return give_up_at_; }

  void OnClientInput(const Completion& done);
  // Looks for a PROXY header at the start of the client's bytes, and takes out one that is whole.
  ProxyReading TakeProxyHeader();
  bool client_ended() const { return client_ended_; }
  bool has_client_bytes() const { return !bytes_.empty(); }
  // Whether the client has yet to send a whole first message. A PROXY header is none.
  bool unspoken() const { return flight_ == FirstFlight::kPartial; }
  // Whether to go on reading the client.
  bool wants_client_bytes() const { return !client_ended_ && bytes_.size() <= kMaxClientHello; }
  // All of them, once the first flight has ended or proved to be no ClientHello.
  std::optional<std::string_view> first_bytes() const {
    if (flight_ == FirstFlight::kPartial && !client_ended_) return std::nullopt;
    return bytes_;
  }
  // Takes a completion of an attempt's socket. If the attempt has won, the caller relays the bytes
  // that it carries.
  std::optional<Winner> OnAttemptEvent(Context& context, const Completion& done);
  Progress Advance(Context& context);

  // Ends the attempt on `backend`.
  void Abandon(Context& context, const Backend& backend);
  void AbandonAll(Context& context);
  // The socket of the attempt on `backend`, or -1.
  int SocketTo(const Backend& backend) const;
  const Backend* latest_backend() const;

  // Returns whether no attempt is receiving any more.
  bool StopReceiving(Context& context);
  // Moves the attempts to the record.
  void Describe(Context& context, ConnectionRecord& record);
  void Restore(ConnectionRecord& record);

 private:
  enum class State : uint8_t {
    kConnecting,
    kConnected,
    kHungUp,    // It sent FIN before either side had sent a byte.
    kRejected,  // It sent an alert, which the client gets if no other does better.
  };

  struct Attempt {
    Backend* backend = nullptr;
    Peer peer;
    Time since;         // When it entered its state, or was last given bytes.
    uint32_t sent = 0;  // Of `bytes_`.
    uint8_t rank = 0;
    State state = State::kConnecting;
    bool blamed = false;  // It has been counted as a failover, or is not to be.
    bool trial = false;   // Of a suspect.
    std::string answer;   // What it has sent, if kRejected.
  };

  bool has_hello() const { return flight_ == FirstFlight::kClientHello; }
  bool replayable() const { return flight_ != FirstFlight::kOther && !client_ended_; }
  Time PatienceEnd(const Attempt& attempt) const;
  Time NextAttemptAt() const;
  Time HedgePaysAt(const BackendSet& set, Time now) const;
  Attempt* SoleChoice();
  Time Feed(Context& context);
  std::optional<Time> TryNextBackend(Context& context);
  std::optional<Address> TransparentTarget(Context& context, const BackendSet& set,
                                           const Backend& backend);
  void Connect(Context& context, Backend& backend, int rank, std::optional<Address> target);
  void SendProxyHeader(Context& context, Attempt& attempt);
  void Expire(Context& context);
  Progress Conclude(Context& context, Time deadline);

  Winner Commit(Context& context, Attempt& attempt);
  void OnHelloAccepted(Context& context, const Attempt& winner, ClientSet client);
  void OnClosedEarly(Context& context, Attempt& attempt);
  bool DropFailed(Context& context);
  void ReturnUnusedTrial(const Attempt& attempt) const;
  static void Blame(Context& context, Attempt& attempt, FailoverReason reason);
  template <typename Predicate>
  bool Drop(Context& context, Predicate predicate);

  const Frontend& frontend_;
  Client& client_;
  const int client_socket_;
  std::optional<Address> destination_;  // That the client connected to, once it has mattered.
  SharedPool* pool_ = nullptr;
  Time give_up_at_ = kNever;
  std::string bytes_;  // All that the client has sent.
  std::vector<Attempt> attempts_;
  std::vector<Address> tried_;         // Backends whose attempts have ended.
  std::vector<Address> closed_early_;  // Those of them that are to blame, if another answers.
  FirstFlightReader reader_;
  FirstFlight flight_ = FirstFlight::kPartial;
  bool client_ended_ = false;
  // A backend has been given bytes that are not known to be a ClientHello, so no other may be.
  bool partial_exposed_ = false;
  bool expired_ = false;
  bool waits_ = false;  // For room at a backend, or for its turn to connect.
  CloseReason failure_ = CloseReason::kNoBackend;
};

}  // namespace apilb
