#include "control/listen/path_trial.h"

#include <poll.h>

#include <cerrno>

#include "absl/strings/str_cat.h"
#include "control/listen/netlink.h"
#include "control/listen/tcp_sockets.h"
#include "control/listen/transparent_routes.h"
#include "dataplane/kernel/listen.h"
#include "dataplane/kernel/socket_options.h"

namespace apilb {
namespace {

constexpr const char* kAddRoutesAdvice =
    "start apilb-transparent.service, or run apilb once as root with --add-routes beside its other "
    "flags";

Address StrangerOf(int family) {
  return *Address::FromIp(family == AF_INET ? "198.51.100.254" : "2001:db8::fffe", 0);
}

}  // namespace

absl::Status CheckTransparentRight() {
  const Descriptor probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (SetTransparent(probe.get()) || errno != EPERM) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "connecting from a client's address needs CAP_NET_RAW; add that to the unit's "
      "AmbientCapabilities and CapabilityBoundingSet, or to the container");
}

PathTrial::Reply PathTrial::Knock::Start(const Address& target, bool transparent) {
  // Or the SYN would leave this host.
  if (HasLocalRoute(target) == false) return Reply::kNoRoute;
  socket_ = Descriptor(socket(target.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const int fd = socket_.get();
  // A reset leaves no TIME_WAIT, and no line in an apiserver's log.
  const linger abort{.l_onoff = 1, .l_linger = 0};
  setsockopt(fd, SOL_SOCKET, SO_LINGER, &abort, sizeof abort);
  if (transparent && !(SetTransparent(fd) && BindSource(fd, StrangerOf(target.family())))) {
    return Reply::kNone;
  }
  sockaddr_storage storage;
  const socklen_t length = target.ToSockaddr(storage);
  if (connect(fd, reinterpret_cast<sockaddr*>(&storage), length) == 0) return Reply::kAccepted;
  return errno == EINPROGRESS    ? Reply::kPending
         : errno == ECONNREFUSED ? Reply::kRefused
                                 : Reply::kNone;
}

PathTrial::Reply PathTrial::Knock::Ask(const Address& target, bool transparent, Time now) {
  if (give_up_ == kNever) {
    give_up_ = now + kPatience;
    reply_ = Start(target, transparent);
  }
  if (reply_ != Reply::kPending) return reply_;
  if (pollfd ended{socket_.get(), POLLOUT, 0}; poll(&ended, 1, 0) > 0) {
    int error = 0;
    socklen_t length = sizeof error;
    getsockopt(socket_.get(), SOL_SOCKET, SO_ERROR, &error, &length);
    // A backend may be quick to hang up on a stranger.
    const bool accepted = error == 0 || error == ECONNRESET || error == EPIPE;
    reply_ = accepted ? Reply::kAccepted : error == ECONNREFUSED ? Reply::kRefused : Reply::kNone;
  } else if (now >= give_up_) {
    reply_ = Reply::kNone;
  }
  return reply_;
}

std::optional<PathTrial::Outcome> PathTrial::Advance(Time now) {
  const Address own = TransparentAlias(backend_.family(), backend_.port());
  const Reply alias = alias_.Ask(own, /*transparent=*/true, now);
  if (alias == Reply::kPending) return std::nullopt;
  if (alias == Reply::kAccepted) {
    const Address other =
        TransparentAlias(backend_.family() == AF_INET ? AF_INET6 : AF_INET, backend_.port());
    // Otherwise what listens in the other family is another program.
    const bool dual_stack = HasDualStackListener(TransparentAlias(AF_INET, backend_.port()));
    const Reply reply =
        dual_stack ? other_alias_.Ask(other, /*transparent=*/true, now) : Reply::kNone;
    if (reply == Reply::kPending) return std::nullopt;
    return reply == Reply::kAccepted ? Outcome{{own, other}} : Outcome{{own}};
  }
  // A refusal has come back by the way that replies take.
  const Reply direct = direct_.Ask(backend_, /*transparent=*/true, now);
  if (direct == Reply::kAccepted || direct == Reply::kRefused) {
    return Outcome{.targets = {backend_}, .backend_down = direct == Reply::kRefused};
  }
  const Reply plain = plain_.Ask(backend_, /*transparent=*/false, now);
  if (plain == Reply::kRefused && alias == Reply::kRefused) {
    return Outcome{.targets = {own}, .backend_down = true};
  }
  if (direct == Reply::kPending || plain == Reply::kPending) return std::nullopt;
  if (plain != Reply::kAccepted && plain != Reply::kRefused) return Outcome{.conclusive = false};
  return Outcome{.fault = Explain(alias)};
}

std::string PathTrial::Explain(Reply alias) const {
  const std::string backend = backend_.ToString();
  const std::string own = TransparentAlias(backend_.family(), 0).ip();
  if (alias == Reply::kNoRoute) {
    return absl::StrCat("the routes that bring back the replies of ", backend, " are missing; ",
                        kAddRoutesAdvice);
  }
  if (alias != Reply::kRefused) {
    return absl::StrCat("the replies of ", backend, " do not come back. Either the rule 'from ",
                        own, " iif lo lookup ", kTransparentTable, "' is missing; ",
                        kAddRoutesAdvice, ". Or a firewall drops what comes to ", own,
                        " on lo; let that pass");
  }
  std::string narrow =
      backend +
      " listens on that address alone; let it listen on all, as --bind-address=0.0.0.0 does";
  if (!backend_.is_loopback()) return narrow;
  return absl::StrCat(narrow, ". Where no kubelet guards loopback, the rule 'from ", backend_.ip(),
                      " iif lo ipproto tcp sport ", backend_.port(), " lookup ", kTransparentTable,
                      "' will do too; ", kAddRoutesAdvice);
}

}  // namespace apilb
