#include "control/virtual_ip/clients/freeing_thread.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <string>
#include <utility>

#include "control/base/files.h"
#include "control/base/result.h"
#include "dataplane/base/thread.h"

namespace apilb {
namespace {

constexpr size_t kMostFreeingCalls = 4096;
constexpr Duration kLongestFreeingSleep = std::chrono::hours(1);

}  // namespace

FreeingThread::FreeingThread(std::vector<Address> addresses, ClientFreeing freeing,
                             Descriptor wakeup)
    : addresses_(std::move(addresses)), wakeup_(std::move(wakeup)), freeing_(std::move(freeing)) {}

absl::StatusOr<std::unique_ptr<FreeingThread>> FreeingThread::Start(
    const std::vector<Address>& addresses, std::shared_ptr<NewClients> new_clients,
    ClientFreeing::Send send) {
  APILB_ASSIGN_OR_RETURN(ClientFreeing freeing,
                         ClientFreeing::Open(addresses, std::move(new_clients), std::move(send)));
  Descriptor wakeup(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC));
  if (!wakeup.valid()) return ErrnoError("eventfd");
  std::unique_ptr<FreeingThread> self(
      new FreeingThread(addresses, std::move(freeing), std::move(wakeup)));
  APILB_ASSIGN_OR_RETURN(self->thread_,
                         StartThread("apilb-clients", [it = self.get()] { it->Run(); }));
  return self;
}

FreeingThread::~FreeingThread() {
  if (!thread_.joinable()) return;
  ending_ = true;
  eventfd_write(wakeup_.get(), 1);
  thread_.join();
}

void FreeingThread::SetPeers(std::vector<Address> peers) {
  if (peers == peers_) return;
  peers_ = std::move(peers);
  Post([copy = peers_](ClientFreeing& freeing, Time) { freeing.SetPeers(copy); });
}

void FreeingThread::OnHeldElsewhere() {
  if (std::exchange(has_left_clients_, false)) Post(&ClientFreeing::OnHeldElsewhere);
}

void FreeingThread::SetUnadmittedHolder(const std::optional<Address>& peer) {
  if (std::exchange(unadmitted_holder_, peer) != peer && peer)
    Post(&ClientFreeing::OnTakenByUnadmitted);
}

void FreeingThread::OnMessage(const Address& peer, std::string_view bytes) {
  Post([peer, copy = std::string(bytes)](ClientFreeing& freeing,
                                         Time now) { freeing.OnMessage(peer, copy, now); },
       /*may_be_lost=*/true);
}

void FreeingThread::OnTaken() { Post(&ClientFreeing::OnTaken); }

void FreeingThread::OnLost() {
  has_left_clients_ = true;
  Post([clients = ClientsLeftOn(addresses_)](ClientFreeing& freeing, Time) mutable {
    freeing.OnLost(std::move(clients));
  });
}

void FreeingThread::Post(Call call, bool may_be_lost) {
  const std::lock_guard lock(mutex_);
  if (may_be_lost && calls_.size() >= kMostFreeingCalls) return;
  if (calls_.empty()) eventfd_write(wakeup_.get(), 1);
  calls_.push_back(std::move(call));
}

void FreeingThread::Run() {
  while (!ending_) {
    std::unique_lock lock(mutex_);
    const std::vector<Call> calls = std::exchange(calls_, {});
    lock.unlock();
    for (const Call& call : calls) call(freeing_, Clock::now());

    const Time due = freeing_.Advance(Clock::now());
    const Duration span = std::clamp<Duration>(due - Clock::now(), {}, kLongestFreeingSleep);
    std::array<pollfd, 2> waits = {{{wakeup_.get(), POLLIN}, {freeing_.wake_socket(), POLLIN}}};
    poll(waits.data(), waits.size(),
         static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(span).count()));
    if (eventfd_t count = 0; waits[0].revents != 0) eventfd_read(wakeup_.get(), &count);
  }
}

}  // namespace apilb
