#pragma once

#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <vector>

#include "control/registry/registry.h"
#include "healthcheck/probe/probe_policy.h"
#include "tests/simulation/fake_plane.h"
#include "tests/simulation/tls_backend.h"

namespace apilb {

// Clients and backends that go through the motions of TLS. Between them are the real workers, and
// above those the real probe policy, registry and judge, with default flags.
class TlsWorld {
 public:
  enum class Habit : uint8_t {
    kGood,
    kWrongCa,     // It refuses every certificate.
    kWrongName,   // It asks for a name that no certificate has, and refuses every certificate.
    kInsecure,    // It accepts every certificate.
    kOddCiphers,  // A health checker, which leaves once the handshake is over.
  };
  // Clients of one kind, who arrive at random times.
  struct Crowd {
    Habit habit = Habit::kGood;
    double per_second = 20;
    // They come from this many addresses. Crowds with the same first address share addresses.
    int first_address = 0;
    int addresses = 1;
    bool by_name = true;   // Otherwise they dial the endpoint's address, and send no server name.
    int kept_percent = 0;  // The others leave as soon as they have made a request.
  };
  // What became of the good clients that arrived during a Run.
  struct Outcome {
    int clients = 0;
    int failed = 0;
    int delayed = 0;  // Those that waited half a second or more for their backend's answer.
    // How many failures blind round-robin over the best priority would have caused, on average.
    double round_robin_failures = 0;
    std::map<size_t, int> answered_by;  // By the backend's index.
  };

  // There is one backend for each priority.
  TlsWorld(uint64_t seed, const std::vector<int>& priorities,
           Balance balance = Balance::kLeastConnections);
  ~TlsWorld();

  // The outcome is complete once a further ten seconds have been run.
  const Outcome& Run(Duration span);
  void Reload();
  bool suspect(size_t backend) const;
  Dice& dice() { return network_.dice(); }

  std::deque<TlsBackend> backends;
  std::vector<Crowd> crowds;

 private:
  struct Client {
    FakeSocket* socket;
    Crowd crowd;
    Outcome* outcome;  // Null unless the client is good.
    Time arrived_at;
    Time leaves_at;
    bool served = false;
  };
  struct Session {
    FakeSocket* socket;
    size_t backend;
    std::optional<Time> answers_at;  // Unset before the ClientHello, and kNever after the answer.
    std::string answer;              // Empty for a reset.
  };

  void Start(const RegistrySnapshot& snapshot);
  Time NextArrival();
  void Arrive(Outcome& outcome);
  Time Settle();
  // These return whether it is over.
  bool Step(Client& client);
  bool Step(Session& session);
  Time Control();

  FakeNetwork network_;
  FakeProcess process_{network_};
  Time now_ = network_.now();
  PoolOptions options_;
  Log log_{LogFormat::kText, [](std::string_view) {}};
  std::unique_ptr<Registry> registry_;

  const CurrentCredentials credentials_;
  const Warn warn_ = [](const std::string&) {};
  std::minstd_rand random_;
  ProbeContext context_;
  std::vector<ProbeReport> reports_;
  std::map<Address, ProbePolicy> policies_;
  Time control_at_ = kLongAgo;

  SharedPool published_{2};
  Frontend frontend_{"default", published_, 2};
  const std::vector<Listener> listeners_;
  FakePlane plane_{process_, {.workers = 2}};
  std::list<Client> clients_;
  std::list<Session> sessions_;
  std::deque<Outcome> outcomes_;
};

}  // namespace apilb
