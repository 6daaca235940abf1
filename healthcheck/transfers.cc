#include "healthcheck/transfers.h"

#include <curl/curl.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

#include "dataplane/listen.h"
#include "healthcheck/curl_channel.h"

namespace apilb {
namespace {

// The last ones of all, which Linux's default range leaves out.
constexpr int kSparePorts = 4096;
constexpr int kSparePortTries = 8;

}  // namespace

absl::StatusOr<std::unique_ptr<Transfers>> Transfers::Create(std::vector<Address> sources) {
  // Never undone: the program around us may use libcurl too.
  static const CURLcode initialized = curl_global_init(CURL_GLOBAL_DEFAULT);
  CURLM* multi = initialized == CURLE_OK ? curl_multi_init() : nullptr;
  if (multi == nullptr) return absl::InternalError("cannot set up libcurl");
  std::unique_ptr<Transfers> transfers(new Transfers(multi, std::move(sources)));
  if (curl_multi_wakeup(multi) != CURLM_OK) {
    return absl::ResourceExhaustedError("no descriptors left for libcurl: raise ulimit -n");
  }
  transfers->FillReserve();
  return transfers;
}

Transfers::~Transfers() { curl_multi_cleanup(multi_); }

void Transfers::Turn(Duration limit) {
  const auto timeout = std::chrono::ceil<std::chrono::milliseconds>(
      std::clamp<Duration>(limit, Duration::zero(), std::chrono::hours(1)));
  curl_multi_poll(multi_, nullptr, 0, static_cast<int>(timeout.count()), nullptr);
  int count = 0;
  curl_multi_perform(multi_, &count);
  while (const CURLMsg* done = curl_multi_info_read(multi_, &count)) {
    CurlChannel* channel = nullptr;
    curl_easy_getinfo(done->easy_handle, CURLINFO_PRIVATE, &channel);
    channel->Finish(done->data.result);
  }
  FillReserve();
}

void Transfers::Wake() { curl_multi_wakeup(multi_); }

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

void Transfers::FillReserve() {
  for (Descriptor& spare : reserve_) {
    if (!spare.valid()) spare = Descriptor(eventfd(0, EFD_CLOEXEC));
    if (!spare.valid()) return;
  }
}

}  // namespace apilb
