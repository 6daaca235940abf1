#include "tools/apilb/giving_way.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstddef>
#include <cstring>
#include <optional>

#include "control/base/files.h"
#include "control/base/result.h"
#include "control/config/frontend_plan.h"
#include "control/listen/tcp_sockets.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/thread.h"
#include "dataplane/kernel/listen.h"

namespace apilb {
namespace {

constexpr char kLendRequest = 'L';
constexpr char kStopRequest = 'S';
constexpr int kMeetingPatienceMs = 5000;
// How long a request to stop is retried. A temporary apilb closes its meeting place, the abstract
// Unix socket that takes such requests, for a moment while it reloads.
constexpr Duration kDismissalPatience = std::chrono::seconds(2);

struct MeetingPlace {
  explicit MeetingPlace(const Address& frontend) {
    const std::string name = "apilb/temporary/" + frontend.ToString();
    const size_t copied = name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
    length = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + copied);
  }

  const sockaddr* raw() const { return reinterpret_cast<const sockaddr*>(&address); }

  sockaddr_un address{.sun_family = AF_UNIX};
  socklen_t length = 0;
};

// One byte, with room for one descriptor beside it.
struct DescriptorMessage {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{.msg_iov = &data,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = CMSG_LEN(sizeof(int))};
};

// Only a frontend with a fixed port can be wanted by two apilbs, and so be handed over.
bool HasFixedPort(const std::optional<Address>& address) { return address && address->port() != 0; }

Descriptor NewMeetingSocket() {
  return Descriptor(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

bool AwaitMeetingPeer(const Descriptor& meeting) {
  pollfd readable{.fd = meeting.get(), .events = POLLIN};
  return poll(&readable, 1, kMeetingPatienceMs) > 0;
}

uid_t UserOfPeer(const Descriptor& meeting) {
  ucred peer{.uid = static_cast<uid_t>(-1)};
  socklen_t size = sizeof peer;
  getsockopt(meeting.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer.uid;
}

bool IsRootOrOwnUser(uid_t user) { return user == 0 || user == geteuid(); }

// Returns the connection, which is invalid if no temporary apilb took the request.
Descriptor SendMeetingRequest(const Address& frontend, char request) {
  const MeetingPlace place(frontend);
  Descriptor meeting = NewMeetingSocket();
  if (connect(meeting.get(), place.raw(), place.length) != 0 ||
      send(meeting.get(), &request, 1, MSG_NOSIGNAL) != 1) {
    return {};
  }
  return meeting;
}

void SendDescriptor(const Descriptor& meeting, int descriptor) {
  DescriptorMessage message;
  cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  rights->cmsg_len = CMSG_LEN(sizeof descriptor);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(rights), &descriptor, sizeof descriptor);
  sendmsg(meeting.get(), &message.header, MSG_NOSIGNAL);
}

Descriptor ReceiveDescriptor(const Descriptor& meeting) {
  DescriptorMessage message;
  if (recvmsg(meeting.get(), &message.header, MSG_CMSG_CLOEXEC) != 1) return {};
  const cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  if (rights == nullptr || rights->cmsg_type != SCM_RIGHTS) return {};
  int descriptor = -1;
  std::memcpy(&descriptor, CMSG_DATA(rights), sizeof descriptor);
  return Descriptor(descriptor);
}

Descriptor BorrowListener(const Address& frontend) {
  const Descriptor meeting = SendMeetingRequest(frontend, kLendRequest);
  if (!meeting.valid() || !AwaitMeetingPeer(meeting)) return {};
  Descriptor listener = ReceiveDescriptor(meeting);
  if (IsRootOrOwnUser(UserOfPeer(meeting))) return listener;
  // Any user may bind the name of a meeting place, so a borrowed socket must prove to be the
  // listener of that frontend.
  if (LocalAddress(listener.get()).value_or(Address()) != frontend ||
      !IsListenerOf(frontend, listener.get())) {
    return {};
  }
  return listener;
}

// Answers one request from a permanent apilb, and returns whether it was a request to stop.
bool AnswerMeetingRequest(const Descriptor& meeting, int frontend_socket, Log& log) {
  const uid_t user = UserOfPeer(meeting);
  if (!IsRootOrOwnUser(user)) {
    log.Warning("not_giving_way",
                {{"user", user}, {"reason", "run the temporary apilb as the same user"}});
    return false;
  }
  char request = 0;
  if (!AwaitMeetingPeer(meeting) || recv(meeting.get(), &request, 1, 0) != 1) return false;
  if (request == kLendRequest) SendDescriptor(meeting, frontend_socket);
  if (request != kStopRequest) return false;
  log.Info("giving_way", {{"user", user}});
  kill(getpid(), SIGTERM);
  return true;
}

}  // namespace

std::multimap<std::string, Descriptor> Predecessors::Borrow(const Options& options) {
  std::multimap<std::string, Descriptor> sockets;
  const absl::StatusOr<std::vector<PlannedFrontend>> plan = PlanFrontends(options);
  if (!plan.ok()) return sockets;  // The start reports it.
  for (const PlannedFrontend& frontend : *plan) {
    if (!HasFixedPort(frontend.spec.address)) continue;
    Descriptor listener = BorrowListener(*frontend.spec.address);
    if (!listener.valid()) continue;
    borrowed_.push_back(*frontend.spec.address);
    sockets.emplace(frontend.spec.address->ToString(), std::move(listener));
  }
  return sockets;
}

void Predecessors::Dismiss() const {
  const Time give_up = Clock::now() + kDismissalPatience;
  for (size_t i = 0; i < borrowed_.size(); ++i) {
    // The first request has usually stopped the lender of the other sockets, so only it is retried.
    while (!SendMeetingRequest(borrowed_[i], kStopRequest).valid() && i == 0 &&
           Clock::now() < give_up) {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
  }
}

absl::StatusOr<std::unique_ptr<GivingWay>> GivingWay::Start(
    const std::vector<ListenerRecord>& listeners, Log& log) {
  std::unique_ptr<GivingWay> self(new GivingWay);
  for (const ListenerRecord& listener : listeners) {
    if (listener.role != ListenerRecord::Role::kFrontend || !HasFixedPort(listener.requested)) {
      continue;
    }
    const MeetingPlace place(*listener.requested);
    self->offers_.push_back({NewMeetingSocket(), listener.socket});
    const int meeting_place = self->offers_.back().meeting_place.get();
    if (bind(meeting_place, place.raw(), place.length) != 0 ||
        listen(meeting_place, SOMAXCONN) != 0) {
      return ErrnoError(std::string("--temporary: cannot listen on @") +
                        (place.address.sun_path + 1));
    }
  }
  if (self->offers_.empty()) return self;
  APILB_ASSIGN_OR_RETURN(self->thread_,
                         StartThread("apilb-temporary", [&log, &it = *self] { it.Run(log); }));
  return self;
}

GivingWay::~GivingWay() {
  if (!thread_.joinable()) return;
  shutdown(offers_.front().meeting_place.get(), SHUT_RDWR);
  thread_.join();
}

void GivingWay::Run(Log& log) const {
  std::vector<pollfd> watched;
  watched.reserve(offers_.size());
  for (const Offer& offer : offers_) {
    watched.push_back({.fd = offer.meeting_place.get(), .events = POLLIN});
  }
  while ((watched.front().revents & POLLHUP) == 0) {
    poll(watched.data(), watched.size(), -1);
    for (const Offer& offer : offers_) {
      const Descriptor meeting(
          accept4(offer.meeting_place.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
      // A request to stop may come for each frontend, and a second SIGTERM would cut connections.
      if (meeting.valid() && AnswerMeetingRequest(meeting, offer.frontend_socket, log)) return;
    }
  }
}

}  // namespace apilb
