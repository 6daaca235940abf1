#include "healthcheck/transfers.h"

#include <curl/curl.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

#include "healthcheck/curl_channel.h"

namespace apilb {

absl::StatusOr<std::unique_ptr<Transfers>> Transfers::Create() {
  // Never undone: the program around us may use libcurl too.
  static const CURLcode initialized = curl_global_init(CURL_GLOBAL_DEFAULT);
  CURLM* multi = initialized == CURLE_OK ? curl_multi_init() : nullptr;
  if (multi == nullptr) return absl::InternalError("cannot set up libcurl");
  std::unique_ptr<Transfers> transfers(new Transfers(multi));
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

int Transfers::OpenSocket(int family) {
  const auto open = [family] { return socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0); };
  int fd = open();
  for (Descriptor& spare : reserve_) {
    if (fd >= 0 || errno != EMFILE) break;
    spare = Descriptor();
    fd = open();
  }
  return fd;
}

void Transfers::FillReserve() {
  for (Descriptor& spare : reserve_) {
    if (!spare.valid()) spare = Descriptor(eventfd(0, EFD_CLOEXEC));
    if (!spare.valid()) return;
  }
}

}  // namespace apilb
