// The half of FakeKernel that has requests and completions.
#include <algorithm>
#include <array>
#include <cerrno>

#include "tests/fake/fake_kernel.h"

namespace apilb {
namespace {

std::string_view RequestName(Request request) {
  constexpr std::array<std::string_view, 4> kNames = {"accept", "receive", "readable", "writable"};
  return kNames[static_cast<size_t>(request)];
}

}  // namespace

bool FakeKernel::ready() const {
  if (pause_end_ != kNever) return network_.now() >= pause_end_;
  return woken_ || !closes_.empty() || AnythingDue();
}

size_t FakeKernel::requests() const {
  size_t count = 0;
  for (const auto& [socket, watch] : watches_) {
    count += (watch.input != Stage::kNone) + (watch.output != Stage::kNone);
  }
  return count;
}

void FakeKernel::Wait(Time deadline) {
  Require(batch_.empty(), "Wait is called only once Next has returned false");
  lasting_.clear();
  FinishCloses();
  pause_end_ = kNever;
  asleep_ = !std::exchange(woken_, false) && deadline > network_.now() && !AnythingDue();
  if (asleep_) return;
  Progress();
  while (!queue_.empty() && batch_.size() < faults_.completion_queue) {
    batch_.push_back(std::move(queue_.front()));
    queue_.pop_front();
  }
}

bool FakeKernel::Next(Completion& completion) {
  std::fill(lent_.begin(), lent_.end(), '?');
  if (batch_.empty()) return false;
  completion = batch_.front().completion;
  lent_ = std::vector<char>(batch_.front().bytes.begin(), batch_.front().bytes.end());
  completion.bytes = lent_.data();
  completion.lasting = !lent_.empty() && dice_.Percent(faults_.lasting);
  if (completion.lasting) lasting_.push_back(std::exchange(lent_, {}));
  batch_.pop_front();
  if (completion.last) {
    Watch& watch = watches_.at(completion.socket);
    (completion.request == Request::kWritable ? watch.output : watch.input) = Stage::kNone;
  }
  network_.Trace(name_, " <- ", std::string(RequestName(completion.request)), " ",
                 completion.socket, " = ", completion.result, completion.last ? " last" : "");
  return true;
}

void FakeKernel::Submit(Request request, int socket, uint32_t owner) {
  Traced(RequestName(request), socket, 0);
  FakeProcess::Entry& entry = process_.at(socket);
  Require(entry.listener.has_value() == (request == Request::kAccept) && entry.pipe == nullptr,
          "kAccept is for listeners, and other requests are for connected sockets");
  Require(entry.user == nullptr || entry.user == this, "a socket belongs to one kernel");
  entry.user = this;

  Watch& watch = watches_[socket];
  const bool idle = watch.input == Stage::kNone && watch.output == Stage::kNone;
  Require(idle || watch.owner == owner, "all requests on a socket have the same owner");
  watch.owner = owner;
  Stage& stage = request == Request::kWritable ? watch.output : watch.input;
  Require(stage == Stage::kNone, "a socket has one input request and one kWritable at a time");
  stage = Stage::kArmed;
  if (request == Request::kWritable) return;
  watch.request = request;
  watch.cancelled = false;
}

void FakeKernel::Cancel(int socket) {
  Traced("cancel", socket, 0);
  Watch& watch = watches_[socket];
  Require(watch.input != Stage::kNone && watch.request != Request::kReadable,
          "Cancel is for a socket with a kAccept or a kReceive");
  watch.cancelled = true;
}

void FakeKernel::Close(int socket, Ending ending) {
  constexpr std::array<std::string_view, 3> kNames = {"close", "reset", "let go of"};
  Traced(kNames[static_cast<size_t>(ending)], socket, 0);
  FakeProcess::Entry& entry = process_.at(socket);
  Require(entry.pipe == nullptr, "Close is for sockets");
  Require(entry.user == nullptr || entry.user == this, "a socket belongs to one kernel");
  Require(ending != Ending::kKeepOpen || watches_[socket].input == Stage::kNone ||
              watches_[socket].request == Request::kReadable,
          "kKeepOpen is for a socket with no kAccept or kReceive");
  entry.user = nullptr;
  watches_.erase(socket);
  peeked_.erase(socket);
  for (std::deque<Queued>* completions : {&batch_, &queue_}) {
    const auto is_its = [&](const Queued& queued) { return queued.completion.socket == socket; };
    for (const Queued& queued : *completions) {
      if (is_its(queued)) Discard(queued);
    }
    std::erase_if(*completions, is_its);
  }
  if (ending == Ending::kKeepOpen) return;
  if (!dice_.Percent(faults_.late_close)) return process_.Close(socket, ending);
  entry.closing = true;
  closes_.emplace_back(socket, ending);
}

bool FakeKernel::InputDue(int socket, const Watch& watch) const {
  if (watch.input != Stage::kArmed) return false;
  if (watch.cancelled) return true;
  const FakeProcess::Entry& entry = process_.at(socket);
  return entry.listener ? network_.waiting(*entry.listener) > 0 : entry.socket->readable();
}

bool FakeKernel::OutputDue(int socket, const Watch& watch) const {
  return watch.output == Stage::kArmed && process_.at(socket).socket->writable();
}

bool FakeKernel::AnythingDue() const {
  return !queue_.empty() || std::any_of(watches_.begin(), watches_.end(), [&](const auto& entry) {
    return InputDue(entry.first, entry.second) || OutputDue(entry.first, entry.second);
  });
}

// Only traffic causes these. Else each could lead to the next, and look like a caller that spins.
bool FakeKernel::Spurious() {
  return dice_.Percent(faults_.spurious) &&
         std::exchange(spurious_at_, network_.moved()) != network_.moved();
}

void FakeKernel::Progress() {
  // Completions of different requests come in any order.
  std::vector<std::pair<int, bool>> order;
  for (const auto& [socket, watch] : watches_) {
    if (watch.input == Stage::kArmed) order.emplace_back(socket, true);
    if (watch.output == Stage::kArmed) order.emplace_back(socket, false);
  }
  for (size_t i = 1; i < order.size(); ++i) std::swap(order[i], order[dice_.Below(i + 1)]);

  for (const auto& [socket, is_input] : order) {
    if (queue_.size() >= 4 * faults_.completion_queue) return;
    Watch& watch = watches_.at(socket);
    if (is_input) {
      ProgressInput(socket, watch);
      continue;
    }
    const FakeSocket& fake = *process_.at(socket).socket;
    if (fake.writable() || (!fake.connecting() && Spurious())) {
      Complete(socket, watch, Request::kWritable, fake.failed() ? -EPIPE : 0, true);
    }
  }
}

void FakeKernel::ProgressInput(int socket, Watch& watch) {
  if (watch.request == Request::kReadable) {
    if (InputDue(socket, watch) || Spurious()) {
      Complete(socket, watch, Request::kReadable, 0, true);
    }
    return;
  }
  if (watch.cancelled && !dice_.Percent(faults_.late_cancel)) {
    return Complete(socket, watch, watch.request, -ECANCELED, true);
  }
  const bool accepts = watch.request == Request::kAccept;
  for (size_t i = 0; i < faults_.burst; ++i) {
    if (!(accepts ? AcceptOne(socket, watch) : ReceiveOne(socket, watch))) return;
  }
}

bool FakeKernel::AcceptOne(int socket, Watch& watch) {
  const Address address = process_.at(socket).listener.value_or(Address());
  if (network_.waiting(address) == 0) return false;
  if (dice_.Percent(faults_.accept_ends)) {
    Complete(socket, watch, Request::kAccept, -ENOMEM, true);
    return false;
  }
  FakeSocket* client = network_.Accept(address);
  client->KeepAlive();
  const bool fits = process_.HasRoom(1);
  if (!fits) client->Close(Ending::kReset);
  Complete(socket, watch, Request::kAccept, fits ? process_.Open({.socket = client}) : -EMFILE,
           false);
  return true;
}

bool FakeKernel::ReceiveOne(int socket, Watch& watch) {
  FakeSocket& fake = *process_.at(socket).socket;
  if (!fake.readable() || dice_.Percent(faults_.no_buffers)) return false;
  const int available = fake.Available();
  if (available <= 0) {
    Complete(socket, watch, Request::kReceive, available, true);
    return false;
  }
  std::string bytes = fake.Read(MaybeShorten(std::min<size_t>(available, faults_.buffer_size)));
  const int count = static_cast<int>(bytes.size());
  Complete(socket, watch, Request::kReceive, count, false, std::move(bytes));
  return true;
}

void FakeKernel::Complete(int socket, Watch& watch, Request request, int result, bool last,
                          std::string bytes) {
  if (last) (request == Request::kWritable ? watch.output : watch.input) = Stage::kEnding;
  const Completion completion = {
      .request = request, .last = last, .socket = socket, .owner = watch.owner, .result = result};
  queue_.push_back({completion, std::move(bytes)});
}

void FakeKernel::Discard(const Queued& queued) {
  const Completion& completion = queued.completion;
  if (completion.request == Request::kAccept && completion.result >= 0) {
    process_.Close(completion.result, Ending::kReset);
  }
}

void FakeKernel::FinishCloses() {
  for (const auto& [socket, ending] : std::exchange(closes_, {})) process_.Close(socket, ending);
}

}  // namespace apilb
