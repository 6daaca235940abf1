#pragma once

#include <deque>
#include <list>
#include <vector>

#include "healthcheck/standing/suspicion.h"
#include "tests/simulation/fake_plane.h"

namespace apilb {

// The ways in which a backend fails clients while its probes pass.
enum class Flaw : uint8_t {
  kNone,
  kBadCertificate,
  kAlerts,
  kIgnoresSome,
  kLosesLarge,
  kSlow,
  kResets
};

// Clients and three backends that go through the motions of TLS, with the real workers between them
// and the real Suspicion above. It plays the registry itself, and has no probes.
class TlsWorld {
 public:
  // What became of the clients that arrived during a Run.
  struct Outcome {
    double share() const { return static_cast<double>(sent_to_first) / clients; }

    int clients = 0;
    int failed = 0;
    int sent_to_first = 0;  // Attempts on the backend that has the flaw.
  };

  explicit TlsWorld(uint64_t seed);

  // 20 clients arrive each second, and `scanners` more that abort their handshakes.
  const Outcome& Run(Duration span, int scanners = 0);
  void Reload();
  bool suspect(size_t backend) const { return suspicions_[backend].suspect(); }
  Dice& dice() { return network_.dice(); }

  Flaw flaw = Flaw::kNone;  // Of the first backend.

 private:
  struct Client {
    FakeSocket* socket;
    Outcome* outcome;  // Null for a scanner.
    Time leaves_at;
    bool answered = false;
  };
  struct Session {
    FakeSocket* socket;
    Flaw flaw;
    Time answers_at = kLongAgo;  // kLongAgo before the ClientHello, and kNever after the answer.
  };

  void Arrive(Outcome* outcome);
  // These return whether it is over.
  bool Step(Client& client);
  bool Step(Session& session);
  void Judge();

  FakeNetwork network_;
  FakeProcess process_{network_};
  const Balance balance_;
  const int kept_percent_;  // Of clients. The others leave once they have an answer.
  std::deque<Backend> backends_;
  std::vector<Suspicion> suspicions_;
  SharedPool published_{2};
  Frontend frontend_{"default", published_, 2};
  const std::vector<Listener> listeners_;
  FakePlane plane_{process_, {.workers = 2}};
  std::list<Client> clients_;
  std::list<Session> sessions_;
  std::deque<Outcome> outcomes_;
  Time judged_at_ = network_.now();
};

}  // namespace apilb
