#include "tests/simulation/tls_world.h"

#include "tests/fake/streams.h"

namespace apilb {
namespace {

constexpr std::chrono::milliseconds kTlsStep(50);
constexpr std::string_view kGoodFlight = "good certificate";

}  // namespace

TlsWorld::TlsWorld(uint64_t seed)
    : network_(seed),
      balance_(dice().Percent(80) ? Balance::kLeastConnections : Balance::kRoundRobin),
      kept_percent_(dice().OneOf({0, 20, 100})),
      suspicions_(3),
      listeners_{{process_.Listen(FakeAddress(443)), &frontend_}} {
  for (size_t i = 0; i < suspicions_.size(); ++i) {
    network_.SetReach(backends_.emplace_back(FakeAddress(6443 + i), 2).address(),
                      Reach::kListening);
  }
  Judge();
  plane_.Serve(listeners_);
}

const TlsWorld::Outcome& TlsWorld::Run(Duration span, int scanners) {
  Outcome& outcome = outcomes_.emplace_back();
  const auto attempts = [this] { return backends_[0].totals().events[BackendEvent::kAttempt]; };
  const uint64_t before = attempts();
  for (const Time end = network_.now() + span; network_.now() < end;) {
    // In no fixed order or number, or round-robin would send all scanners to the same backends.
    const size_t arrivals = 1 + (dice().Below(2 * scanners + 1) + dice().Below(20)) / 20;
    const size_t genuine = dice().Below(arrivals);
    for (size_t i = 0; i < arrivals; ++i) Arrive(i == genuine ? &outcome : nullptr);
    for (size_t moved = 0; std::exchange(moved, network_.moved()) != network_.moved();) {
      plane_.RunUntilStill();
      for (Backend& backend : backends_) {
        while (FakeSocket* socket = network_.Accept(backend.address())) {
          sessions_.push_back({socket, &backend == &backends_[0] ? flaw : Flaw::kNone});
        }
      }
      sessions_.remove_if([this](Session& session) { return Step(session); });
      clients_.remove_if([this](Client& client) { return Step(client); });
    }
    plane_.RunUntil(network_.now() + kTlsStep);
    if (network_.now() >= judged_at_ + Suspicion::kTick) Judge();
  }
  outcome.sent_to_first = static_cast<int>(attempts() - before);
  return outcome;
}

void TlsWorld::Reload() {
  plane_.Serve(listeners_, plane_.Quiesce());
  for (Suspicion& each : suspicions_) each = Suspicion(each.snapshot());
}

void TlsWorld::Arrive(Outcome* outcome) {
  FakeSocket& socket = network_.Connect(FakeAddress(443));
  socket.Write(MakeClientHello(dice().OneOf({200, 1500})));
  clients_.push_back({&socket, outcome, network_.now() + std::chrono::seconds(10)});
  if (outcome != nullptr) ++outcome->clients;
}

bool TlsWorld::Step(Client& client) {
  FakeSocket& socket = *client.socket;
  if (!socket.readable() && network_.now() < client.leaves_at) return false;
  if (!client.answered && socket.Read() == kGoodFlight && client.outcome != nullptr) {
    client.answered = true;
    client.leaves_at = network_.now() + std::chrono::seconds(dice().Percent(kept_percent_) ? 2 : 0);
    socket.Write(std::string(300, 'r'));
    return false;
  }
  if (client.outcome != nullptr) {
    Require(!client.answered || !socket.readable(), "suspicion cuts no connection");
    client.outcome->failed += !client.answered;
  }
  if (!client.answered) socket.Write(std::string(24, 'a'));
  socket.Close();
  return true;
}

bool TlsWorld::Step(Session& session) {
  FakeSocket& socket = *session.socket;
  const size_t heard = socket.Read().size();
  if (heard > 0 && session.answers_at == kLongAgo) {
    const bool lost = (session.flaw == Flaw::kIgnoresSome && dice().Percent(30)) ||
                      (session.flaw == Flaw::kLosesLarge && heard > 1400);
    const std::chrono::milliseconds delay(session.flaw == Flaw::kSlow ? 700 : 0);
    session.answers_at = lost ? kNever : network_.now() + delay;
  }
  if (session.answers_at != kLongAgo && network_.now() >= session.answers_at) {
    session.answers_at = kNever;
    if (session.flaw == Flaw::kResets) {
      socket.Close(Ending::kReset);
      return true;
    }
    socket.Write(session.flaw == Flaw::kAlerts           ? MakeAlert()
                 : session.flaw == Flaw::kBadCertificate ? std::string("bad certificate")
                                                         : std::string(kGoodFlight));
  }
  if (socket.readable()) socket.Close();
  return socket.closed();
}

void TlsWorld::Judge() {
  std::vector<Suspicion::Case> cases(backends_.size());
  for (size_t i = 0; i < cases.size(); ++i) {
    cases[i] = {&suspicions_[i], true, 0, backends_[i].evidence().Take()};
  }
  Suspicion::Judge(cases, network_.now() - std::exchange(judged_at_, network_.now()),
                   network_.now());
  BackendSet set{.balance = balance_};
  for (size_t i = 0; i < cases.size(); ++i) {
    backends_[i].evidence().set_trial(cases[i].wants_trial);
    set.members.push_back({.backend = &backends_[i], .suspect = suspect(i)});
  }
  published_.Publish(std::move(set));
}

}  // namespace apilb
