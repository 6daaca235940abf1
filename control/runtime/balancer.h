#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "control/api/api_request.h"
#include "control/api/http_server.h"
#include "control/backends/observers.h"
#include "control/backends/order_queue.h"
#include "control/backends/registry.h"
#include "control/backends/state_file.h"
#include "control/handover/handover.h"
#include "control/listen/listeners.h"
#include "control/options.h"
#include "control/runtime/shed_log.h"
#include "control/server.h"
#include "dataplane/data_plane.h"

namespace apilb {

// The inside of a Server. It joins the registry to the data plane, the observers, the state file
// and HTTP, on one control thread that sleeps until one of them has news.
//
// Thread-safe: the control thread holds one lock whenever it is awake, and so does each caller.
// Its methods are in balancer.cc, balancer_api.cc and balancer_handover.cc.
class Balancer {
 public:
  // Does all that can fail, but accepts no client, probes nothing and writes no state. So it serves
  // as a rehearsal too. The `previous` listeners are left as they are.
  static absl::StatusOr<std::unique_ptr<Balancer>> Prepare(
      const Options& options, Surroundings surroundings,
      const std::vector<ListenerRecord>& previous = {});
  ~Balancer();

  // Call either Begin, or Inherit and then Adopt.
  void Begin();
  // Takes what is known of the frontends and backends, and touches no socket. It fails if the
  // options take away the last usable backend.
  absl::Status Inherit(const Handover& handover);
  // Takes the sockets of the listeners and connections, and serves.
  void Adopt(Handover handover);

  // See Server.
  absl::StatusOr<Change> GiveOrder(Order order, const std::vector<BackendOrder>& targets);
  absl::StatusOr<uint32_t> Rebalance(Duration over);
  ServerStatus Status();
  std::vector<ConnectionStatus> Connections();
  std::string Metrics();
  bool Live() const;
  void BeginStop();
  bool Stopped();
  void AwaitStopped();

  // All but the connections, which go on undisturbed.
  Handover Describe();
  // Pauses traffic and gives everything to `leave`, which should exec. If it returns, traffic goes
  // on as before, and the result is its error.
  absl::Status HandOver(const std::function<absl::Status(Handover&)>& leave);
  void CountFailedReload();

  Log& log() { return log_; }

 private:
  enum class Phase : uint8_t { kPrepared, kServing, kDelaying, kFinishing, kStopped };

  Balancer(const Options& options, std::function<void(Descriptor)> reload);
  absl::Status StartDataPlane();
  absl::Status StartHttp(ListenerRecord::Role role, Access access);
  void Restore(const std::vector<FrontendSnapshot>& frontends, const RegistrySnapshot& registry);
  void Launch(std::vector<ConnectionRecord> connections);
  void Serve(std::vector<ConnectionRecord> connections);
  Frontend& FrontendNamed(const std::string& name, const FrontendTotals& totals = {});
  void Wake() const;

  // These need the lock.
  void Run();
  Time Turn(Time now);
  void ApplyChanges(Time now);
  void Publish();
  Time AdvanceStop(Time now);
  void LogClosedConnections();
  void Handle(const HttpRequest& request, Access access, HttpServer::Exchange exchange);
  HttpResponse Answer(const ApiCall& call, Time now);
  ServerStatus StatusAt(Time now);
  std::vector<ConnectionStatus> ConnectionsAt(Time now);
  std::string MetricsAt(Time now);
  ProcessTotals Totals() const;
  Handover DescribeWith(std::vector<ConnectionRecord> connections);
  std::vector<ConnectionRecord> Link(std::vector<HandedConnection> connections,
                                     const Handover& handover);

  const Options options_;
  const int workers_;
  const std::function<void(Descriptor)> reload_;
  Log log_;
  Descriptor wakeup_;
  uint32_t max_connections_ = 0;

  std::mutex mutex_;
  std::condition_variable turned_;
  ProcessTotals totals_;
  LocalAddresses local_addresses_;
  Listeners listeners_;
  // One that a reload dropped stays for its connections. The data plane points into these two.
  std::list<Frontend> frontends_;
  std::optional<Registry> registry_;
  std::unique_ptr<DataPlane> data_plane_;
  BackendSet published_;
  Time next_close_ = kNever;
  ShedLog shed_log_;
  Observers observers_;
  std::unique_ptr<StateFile> state_file_;
  std::optional<SavedState> saved_;  // What the state file was last given.
  OrderQueue orders_;
  std::vector<std::unique_ptr<HttpServer>> http_;
  Phase phase_ = Phase::kPrepared;
  Time phase_ends_ = kNever;
  bool exiting_ = false;
  std::thread thread_;
};

}  // namespace apilb
