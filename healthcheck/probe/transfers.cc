#include "healthcheck/probe/transfers.h"

#include <curl/curl.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "dataplane/kernel/listen.h"
#include "healthcheck/probe/curl_channel.h"

namespace apilb {
namespace {

// When local ports run out, probes use the highest ports, which Linux's default range leaves out.
constexpr int kSparePorts = 4096;
constexpr int kSparePortTries = 8;
// Each event may be a step of a TLS handshake. On a busy machine, many at once would take so long
// that the delay passed for a pause of apilb, in which no silence is counted.
constexpr int kEventsPerTurn = 16;

}  // namespace

struct Transfers::Callbacks {
  static bool Watch(const Transfers& self, int socket, uint32_t events) {
    epoll_event event{.events = events, .data = {.fd = socket}};
    return epoll_ctl(self.epoll_.get(), EPOLL_CTL_ADD, socket, &event) == 0 ||
           epoll_ctl(self.epoll_.get(), EPOLL_CTL_MOD, socket, &event) == 0;
  }

  static int OnSocket(CURL* /*easy*/, curl_socket_t socket, int what, void* self, void* /*own*/) {
    const Transfers& transfers = *static_cast<Transfers*>(self);
    if (what == CURL_POLL_REMOVE) {
      epoll_ctl(transfers.epoll_.get(), EPOLL_CTL_DEL, socket, nullptr);
    } else {
      Watch(transfers, socket,
            ((what & CURL_POLL_IN) != 0 ? uint32_t{EPOLLIN} : 0) |
                ((what & CURL_POLL_OUT) != 0 ? uint32_t{EPOLLOUT} : 0));
    }
    return 0;
  }

  static int OnTimeout(CURLM* /*multi*/, long milliseconds, void* self) {
    static_cast<Transfers*>(self)->timeout_at_ =
        milliseconds < 0 ? kNever : Clock::now() + std::chrono::milliseconds(milliseconds);
    return 0;
  }
};

absl::StatusOr<std::unique_ptr<Transfers>> Transfers::Create(std::vector<Address> sources) {
  // Never undone: the program around us may use libcurl too.
  static const CURLcode initialized = curl_global_init(CURL_GLOBAL_DEFAULT);
  CURLM* multi = initialized == CURLE_OK ? curl_multi_init() : nullptr;
  if (multi == nullptr) return absl::InternalError("cannot set up libcurl");
  std::unique_ptr<Transfers> transfers(new Transfers(multi, std::move(sources)));
  transfers->epoll_ = Descriptor(epoll_create1(EPOLL_CLOEXEC));
  transfers->doorbell_ = Descriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!Callbacks::Watch(*transfers, transfers->doorbell_.get(), EPOLLIN)) {
    return absl::ResourceExhaustedError("no descriptors left for libcurl: raise ulimit -n");
  }
  curl_multi_setopt(multi, CURLMOPT_SOCKETFUNCTION, Callbacks::OnSocket);
  curl_multi_setopt(multi, CURLMOPT_SOCKETDATA, transfers.get());
  curl_multi_setopt(multi, CURLMOPT_TIMERFUNCTION, Callbacks::OnTimeout);
  curl_multi_setopt(multi, CURLMOPT_TIMERDATA, transfers.get());
  transfers->FillReserve();
  return transfers;
}

Transfers::~Transfers() { curl_multi_cleanup(multi_); }

bool Transfers::Turn(Duration limit) {
  const auto timeout = std::chrono::ceil<std::chrono::milliseconds>(std::clamp<Duration>(
      std::min(limit, timeout_at_ - Clock::now()), Duration::zero(), std::chrono::hours(1)));
  std::array<epoll_event, kEventsPerTurn> events;
  const int ready =
      epoll_wait(epoll_.get(), events.data(), events.size(), static_cast<int>(timeout.count()));
  int count = 0;
  for (int i = 0; i < ready; ++i) {
    if (eventfd_t rings = 0; events[i].data.fd == doorbell_.get()) {
      eventfd_read(doorbell_.get(), &rings);
    } else if (const auto idle = idle_.find(events[i].data.fd); idle != idle_.end()) {
      CurlChannel& channel = *idle->second;
      UnwatchIdle(events[i].data.fd);
      channel.OnClosedWhileIdle();
    } else {
      curl_multi_socket_action(multi_, events[i].data.fd, 0, &count);
    }
  }
  if (Clock::now() >= timeout_at_) {
    curl_multi_socket_action(multi_, CURL_SOCKET_TIMEOUT, 0, &count);
    // libcurl does not announce again a timeout that it takes to be still to come.
    long milliseconds = -1;
    curl_multi_timeout(multi_, &milliseconds);
    Callbacks::OnTimeout(multi_, milliseconds, this);
  }
  while (const CURLMsg* done = curl_multi_info_read(multi_, &count)) {
    CurlChannel* channel = nullptr;
    curl_easy_getinfo(done->easy_handle, CURLINFO_PRIVATE, &channel);
    channel->Finish(done->data.result);
  }
  FillReserve();
  return ready < kEventsPerTurn;
}

void Transfers::Wake() { eventfd_write(doorbell_.get(), 1); }

int Transfers::OpenSocket(int family, bool outside_range) {
  const auto open = [family] { return socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0); };
  int fd = open();
  for (Descriptor& spare : reserve_) {
    if (fd >= 0 || errno != EMFILE) break;
    spare = Descriptor();
    fd = open();
  }
  Descriptor opened(fd);
  for (int tries = 0; outside_range && opened.valid() && tries < kSparePortTries; ++tries) {
    if (Bind(fd, family, UINT16_MAX - spare_ports_used_++ % kSparePorts)) return opened.Release();
  }
  return opened.valid() && Bind(fd, family, 0) ? opened.Release() : -1;
}

bool Transfers::Bind(int socket, int family, uint16_t port) const {
  bool has_source = false;
  for (const Address& source : sources_) {
    if (source.family() != family) continue;
    if (BindSource(socket, source.WithPort(port))) return true;
    has_source = true;
  }
  if (has_source) return false;
  return port == 0 ||
         BindSource(socket, *Address::FromIp(family == AF_INET ? "0.0.0.0" : "::", port));
}

void Transfers::WatchIdle(int socket, CurlChannel& channel) {
  if (Callbacks::Watch(*this, socket, EPOLLRDHUP)) idle_[socket] = &channel;
}

void Transfers::UnwatchIdle(int socket) {
  if (idle_.erase(socket) > 0) epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, socket, nullptr);
}

// If libcurl kept the socket, it would end the TLS session before closing it, and the backend would
// then close too.
Descriptor Transfers::TakeFromCurl(int socket) {
  idle_.erase(socket);
  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, socket, nullptr);
  Descriptor copy(fcntl(socket, F_DUPFD_CLOEXEC, 0));
  if (!copy.valid() || dup3(doorbell_.get(), socket, O_CLOEXEC) < 0) return {};
  return copy;
}

void Transfers::FillReserve() {
  for (Descriptor& spare : reserve_) {
    if (!spare.valid()) spare = Descriptor(eventfd(0, EFD_CLOEXEC));
    if (!spare.valid()) return;
  }
}

}  // namespace apilb
