#include "tests/simulation/tls_world.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "dataplane/wire/server_name.h"
#include "tests/fake/streams.h"

namespace apilb {
namespace {

using Habit = TlsWorld::Habit;

// What follows the server name in a ClientHello stands for its other contents.
constexpr const char* kOddName = "odd.example";
constexpr size_t kLargeHello = 1500;

Address Endpoint() { return *Address::FromIp(kEndpointIp, 443); }

std::string FinishedAndRequest() {
  return std::string("\x17\3\3\0\x35", 5) + std::string(300, 'r');
}

double Fraction(Dice& dice) { return static_cast<double>((dice.Roll() >> 11) + 1) * 0x1p-53; }

// A ClientHello, which is padded with zeros after its extensions if it is to be large.
std::string HelloOf(const TlsWorld::Crowd& crowd, bool large) {
  std::string hello = MakeHelloFor(crowd.habit == Habit::kOddCiphers  ? kOddName
                                   : crowd.habit == Habit::kWrongName ? "wrong.example"
                                   : crowd.by_name                    ? kEndpointName
                                                                      : "");
  if (!large) return hello;
  hello.resize(kLargeHello);
  for (const size_t length_at : {3, 7}) {  // The lengths of the record and of the message.
    const size_t length = kLargeHello - length_at - 2;
    hello[length_at] = static_cast<char>(length >> 8);
    hello[length_at + 1] = static_cast<char>(length);
  }
  return hello;
}

}  // namespace

TlsWorld::TlsWorld(uint64_t seed, const std::vector<int>& priorities, Balance balance)
    : network_(seed),
      credentials_([fixed = std::make_shared<const Credentials>(
                        Credentials{.server_name = "kubernetes"})] { return fixed; }),
      random_(seed),
      context_{[this](const Address& address, CheckMode, const auto& credentials) {
                 return std::ranges::find(backends, address, &TlsBackend::address)
                     ->Open(credentials->server_name, now_, dice());
               },
               options_.check, credentials_, warn_, random_},
      listeners_{{process_.Listen(Endpoint()), &frontend_}} {
  options_.balance = balance;
  RegistrySnapshot snapshot;
  for (const int priority : priorities) {
    const std::string ip = absl::StrCat("10.0.0.", backends.size() + 1);
    backends.push_back({*Address::FromIp(ip, 6443), priority});
    network_.SetReach(backends.back().address, Reach::kListening);
    snapshot.saved.added[{ip, 6443}].priority = priority;
  }
  Start(snapshot);
  plane_.Serve(listeners_);
  Run(std::chrono::seconds(1));
}

TlsWorld::~TlsWorld() = default;

void TlsWorld::Start(const RegistrySnapshot& snapshot) {
  const auto no = [](const Address&) { return false; };
  const Locality locality{.is_local = no, .is_frontend = no, .date = [] { return kTlsDate; }};
  registry_ = std::make_unique<Registry>(options_, 2, locality, log_, snapshot, now_);
  policies_.clear();
  for (const auto& [address, tracked] : registry_->backends()) {
    policies_.try_emplace(address, context_, address, reports_, tracked.health().snapshot());
  }
  published_.Publish(registry_->Set());
  control_at_ = now_;
}

void TlsWorld::Reload() {
  std::vector<ConnectionRecord> records = plane_.Quiesce();
  const std::unique_ptr<Registry> former = std::move(registry_);
  Start(former->Snapshot());
  const auto carry_over = [this](Backend*& backend) {
    if (backend != nullptr) backend = &registry_->backends().at(backend->address()).backend();
  };
  for (ConnectionRecord& record : records) {
    carry_over(record.backend);
    for (AttemptRecord& attempt : record.attempts) carry_over(attempt.backend);
  }
  plane_.Serve(listeners_, std::move(records));
}

bool TlsWorld::suspect(size_t backend) const {
  return registry_->backends().at(backends[backend].address).suspect();
}

const TlsWorld::Outcome& TlsWorld::Run(Duration span) {
  Outcome& outcome = outcomes_.emplace_back();
  const Time end = now_ + span;
  for (Time arrival = NextArrival(); now_ < end;) {
    for (; arrival <= now_; arrival = NextArrival()) Arrive(outcome);
    const Time settled_until = Settle();
    const bool has_news = std::ranges::any_of(registry_->backends(), [](const auto& item) {
      return item.second.backend().wants_probe();
    });
    if (has_news || now_ >= control_at_) control_at_ = Control();
    plane_.RunUntil(std::min({end, arrival, settled_until, control_at_}));
    now_ = network_.now();
  }
  return outcome;
}

Time TlsWorld::NextArrival() {
  double rate = 0;
  for (const Crowd& crowd : crowds) rate += crowd.per_second;
  if (rate == 0) return kNever;
  return now_ + std::chrono::round<Duration>(
                    std::chrono::duration<double>(-std::log(Fraction(dice())) / rate));
}

void TlsWorld::Arrive(Outcome& outcome) {
  double ticket = 0;
  for (const Crowd& crowd : crowds) ticket += crowd.per_second;
  ticket *= Fraction(dice());
  const Crowd& crowd =
      *std::find_if(crowds.begin(), crowds.end() - 1,
                    [&ticket](const Crowd& each) { return (ticket -= each.per_second) <= 0; });
  const size_t host = crowd.first_address + dice().Below(crowd.addresses);
  network_.SetSource(*Address::FromIp(absl::StrCat("10.1.", host / 256, ".", host % 256), 0));
  FakeSocket& socket = network_.Connect(Endpoint());
  socket.Write(HelloOf(crowd, dice().Percent(50)));
  const bool good = crowd.habit == Habit::kGood;
  clients_.push_back(
      {&socket, crowd, good ? &outcome : nullptr, now_, now_ + std::chrono::seconds(10)});
  if (!good) return;
  ++outcome.clients;
  const int best = std::ranges::min(backends, {}, &TlsBackend::priority).priority;
  double share = 0;
  for (const TlsBackend& backend : backends) {
    if (backend.priority != best) continue;
    const bool hides_some = backend.flaw == Flaw::kIgnoresSome || backend.flaw == Flaw::kLosesLarge;
    const bool hides_all =
        backend.flaw > Flaw::kUnseen && backend.flaw != Flaw::kSlow && !hides_some;
    share += !backend.Satisfies(crowd.by_name) || hides_all ? 1
             : backend.flaw == Flaw::kIgnoresSome           ? 0.3
             : backend.flaw == Flaw::kLosesLarge            ? 0.5
                                                            : 0;
  }
  outcome.round_robin_failures +=
      share / static_cast<double>(std::ranges::count(backends, best, &TlsBackend::priority));
}

// Lets clients, workers and backends act until all is still, and returns when to do so again.
Time TlsWorld::Settle() {
  for (size_t moved = ~network_.moved();
       std::exchange(moved, network_.moved()) != network_.moved();) {
    plane_.RunUntilStill();
    for (size_t i = 0; i < backends.size(); ++i) {
      while (FakeSocket* socket = network_.Accept(backends[i].address))
        sessions_.push_back({socket, i});
    }
    sessions_.remove_if([this](Session& session) { return Step(session); });
    clients_.remove_if([this](Client& client) { return Step(client); });
  }
  plane_.RunUntilStill();
  Time next = kNever;
  for (const Session& session : sessions_)
    next = std::min(next, session.answers_at.value_or(kNever));
  for (const Client& client : clients_) {
    // A worker may hedge at any time for a client that waits.
    next = std::min(next, client.served ? client.leaves_at : now_ + ProbePolicy::kTick);
  }
  return next;
}

// A backend's answer is its index, and whether the certificate is one that a good client accepts.
bool TlsWorld::Step(Client& client) {
  FakeSocket& socket = *client.socket;
  if (!socket.readable() && now_ < client.leaves_at) return false;
  Require(!client.served || !socket.readable(), "the judge cuts no connection");
  const std::string answer = client.served ? "" : socket.Read();
  if (client.outcome != nullptr && answer.size() == 2) {
    ++client.outcome->answered_by[answer[0] - '0'];
    client.outcome->delayed += now_ >= client.arrived_at + std::chrono::milliseconds(500);
    if (answer[1] == '+') {
      client.served = true;
      client.leaves_at =
          now_ + std::chrono::seconds(dice().Percent(client.crowd.kept_percent) ? 3 : 0);
      socket.Write(FinishedAndRequest());
      return false;
    }
  }
  if (client.crowd.habit == Habit::kInsecure && answer.size() == 2) {
    client.served = true;
    client.leaves_at = now_;
    socket.Write(FinishedAndRequest());
    return false;
  }
  if (client.outcome != nullptr) client.outcome->failed += !client.served;
  // An alert, or a Finished message and an alert.
  if (!client.served)
    socket.Write(std::string(client.crowd.habit == Habit::kOddCiphers ? 88 : 24, 'a'));
  socket.Close();
  return true;
}

bool TlsWorld::Step(Session& session) {
  using Kind = TlsBackend::Reaction::Kind;
  FakeSocket& socket = *session.socket;
  const std::string heard = socket.Read();
  if (!heard.empty() && !session.answers_at) {
    const TlsBackend& backend = backends[session.backend];
    const std::string name = ServerNameIn(heard).value();
    TlsBackend::Reaction reaction = backend.React(false, heard.size() == kLargeHello, dice());
    if (name == kOddName && backend.refuses_odd_ciphers) reaction.kind = Kind::kAlert;
    session.answers_at = now_ + reaction.delay;
    if (reaction.kind == Kind::kAlert) session.answer = MakeAlert();
    if (reaction.kind == Kind::kCertificate) {
      session.answer = absl::StrCat(session.backend, backend.Satisfies(!name.empty()) ? "+" : "-");
    }
  }
  if (now_ >= session.answers_at.value_or(kNever)) {
    session.answers_at = kNever;
    if (session.answer.empty()) {
      socket.Close(Ending::kReset);
      return true;
    }
    socket.Write(session.answer);
  }
  if (socket.readable()) socket.Close();
  return socket.closed();
}

// Does the work of a Pool and its Prober, and returns when to do so again.
Time TlsWorld::Control() {
  Time next = kNever;
  registry_->OnAskedNames(published_.asked_names().Take(), now_);
  do {
    registry_->OnProbes(std::exchange(reports_, {}), now_);
    std::vector<std::string> names = registry_->common_names().hosts();
    const bool new_names = std::exchange(context_.server_names, names) != names;
    next = kNever;
    for (auto& [address, policy] : policies_) {
      Backend& backend = registry_->backends().at(address).backend();
      if (backend.TakeFreshCheckRequest() || new_names) policy.RequestFreshCheck(now_);
      if (backend.TakeProbeRequest()) policy.RequestProbe();
      policy.Advance(now_);
      next = std::min(next, policy.Advance(now_));  // This takes the answers that came at once.
    }
  } while (!reports_.empty());
  if (BackendSet set = registry_->Set(); set != published_.latest())
    published_.Publish(std::move(set));
  return next;
}

}  // namespace apilb
