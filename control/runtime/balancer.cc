// A Balancer's start, control thread and stop.
#include "control/runtime/balancer.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include <algorithm>

#include "control/base/result.h"
#include "control/base/version.h"
#include "control/listen/own_frontend.h"
#include "dataplane/thread.h"

namespace apilb {
namespace {

constexpr Duration kStopTick = std::chrono::milliseconds(20);
constexpr Duration kLongestSleep = std::chrono::seconds(5);
// Enough for a mistaken request to be told 405.
constexpr size_t kMaxAdminBody = 64 << 10;

}  // namespace

Balancer::Balancer(const Options& options, std::function<void(Descriptor)> reload)
    : options_(options),
      workers_(WorkerCount(options)),
      reload_(std::move(reload)),
      log_(options.log_format, options.log_sink),
      wakeup_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      totals_{.started_at = Clock::now()},
      observers_(options_, log_, [this] { Wake(); }) {}

absl::StatusOr<std::unique_ptr<Balancer>> Balancer::Prepare(
    const Options& options, Surroundings surroundings,
    const std::vector<ListenerRecord>& previous) {
  APILB_RETURN_IF_ERROR(Validate(options));
  std::unique_ptr<Balancer> self(new Balancer(options, std::move(surroundings.reload)));
  if (!self->wakeup_.valid()) return absl::ResourceExhaustedError("out of file descriptors");
  APILB_RETURN_IF_ERROR(self->observers_.Start());
  APILB_RETURN_IF_ERROR(
      self->listeners_.Open(options, std::move(surroundings.listeners), previous));
  APILB_RETURN_IF_ERROR(RefuseOwnFrontend(options, [&self](const Address& address) {
    return self->listeners_.IsFrontend(address, self->local_addresses_);
  }));
  APILB_RETURN_IF_ERROR(self->StartHttp(Listeners::Role::kControl, Access::kControl));
  APILB_RETURN_IF_ERROR(self->StartHttp(Listeners::Role::kAdmin, Access::kAdmin));
  APILB_RETURN_IF_ERROR(self->StartDataPlane());
  if (!options.state_file.empty()) {
    APILB_ASSIGN_OR_RETURN(self->state_file_, StateFile::Open(options.state_file, self->log_,
                                                              [raw = self.get()] { raw->Wake(); }));
  }
  APILB_ASSIGN_OR_RETURN(self->thread_,
                         StartThread("apilb-control", [raw = self.get()] { raw->Run(); }));
  return self;
}

Balancer::~Balancer() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    exiting_ = true;
  }
  turned_.notify_all();
  Wake();
  thread_.join();
  if (phase_ == Phase::kPrepared) return;
  if (options_.log_connections) {
    for (const auto& [address, tracked] : registry_->backends()) {
      while (data_plane_->Cut(tracked.backend(), ClosingPlan::kSlice, CloseReason::kShutdown) ==
             ClosingPlan::kSlice) {
        LogClosedConnections();
      }
      LogClosedConnections();
    }
  }
  log_.Info("stopped");
}

absl::Status Balancer::StartHttp(ListenerRecord::Role role, Access access) {
  const int listener = listeners_.SocketOf(role);
  if (listener < 0) return absl::OkStatus();
  APILB_ASSIGN_OR_RETURN(
      std::unique_ptr<HttpServer> server,
      HttpServer::Start(listener, access == Access::kAdmin ? kMaxAdminBody : kMaxRequestBody,
                        [this, access](const HttpRequest& request, HttpServer::Exchange exchange) {
                          Handle(request, access, exchange);
                        }));
  http_.push_back(std::move(server));
  return absl::OkStatus();
}

absl::Status Balancer::StartDataPlane() {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  max_connections_ =
      std::min(options_.max_connections, DataPlane::ConnectionsThatFit(descriptors.rlim_cur));
  if (max_connections_ < options_.max_connections) {
    log_.Warning("max_connections_lowered",
                 {{"max_connections", max_connections_},
                  {"descriptor_limit", descriptors.rlim_cur},
                  {"reason", "--max-connections does not fit; raise LimitNOFILE or ulimit -n"}});
  }
  APILB_ASSIGN_OR_RETURN(
      data_plane_, DataPlane::Start(options_.engine, {.workers = workers_,
                                                      .max_connections = max_connections_,
                                                      .connect_timeout = options_.connect_timeout,
                                                      .idle_timeout = options_.idle_timeout,
                                                      .fast_paths = options_.fast_paths,
                                                      .log_connections = options_.log_connections,
                                                      .notify = [this] { Wake(); }}));
  if (!data_plane_->fallback_reason().empty()) {
    log_.Warning("engine_fallback", {{"engine", Name(data_plane_->engine())},
                                     {"reason", data_plane_->fallback_reason()}});
  }
  return absl::OkStatus();
}

void Balancer::Begin() {
  Restore({}, {.saved = state_file_ ? state_file_->Load() : SavedState()});
  Launch({});
}

void Balancer::Restore(const std::vector<FrontendSnapshot>& frontends,
                       const RegistrySnapshot& registry) {
  for (const ListenerRecord& listener : listeners_.records()) {
    if (listener.role != Listeners::Role::kFrontend) continue;
    const auto old = std::ranges::find(frontends, listener.name, &FrontendSnapshot::name);
    FrontendNamed(listener.name, old != frontends.end() ? old->totals : FrontendTotals());
  }
  const Locality locality{
      .is_local = [this](const Address& address) { return local_addresses_.Contains(address); },
      .is_frontend =
          [this](const Address& address) {
            return listeners_.IsFrontend(address, local_addresses_);
          }};
  registry_.emplace(options_, workers_, locality, log_, registry, Clock::now());
}

void Balancer::Launch(std::vector<ConnectionRecord> connections) {
  Publish();
  Serve(std::move(connections));
  for (const FrontendStatus& frontend : StatusAt(Clock::now()).frontends) {
    if (frontend.address.empty()) continue;
    log_.Info("listening", {{"frontend", frontend.name}, {"address", frontend.address}});
  }
  log_.Info("started", {{"version", Version()},
                        {"engine", Name(data_plane_->engine())},
                        {"workers", workers_},
                        {"control_socket", options_.control_socket},
                        {"admin", listeners_.AddressOf(Listeners::Role::kAdmin)}});
  const std::lock_guard lock(mutex_);
  phase_ = Phase::kServing;
  turned_.notify_all();
}

void Balancer::Serve(std::vector<ConnectionRecord> connections) {
  std::vector<Listener> listeners;
  for (const ListenerRecord& listener : listeners_.records()) {
    if (listener.role != Listeners::Role::kFrontend) continue;
    listeners.push_back({listener.socket, &FrontendNamed(listener.name)});
  }
  data_plane_->Serve(std::move(listeners), std::move(connections));
}

Frontend& Balancer::FrontendNamed(const std::string& name, const FrontendTotals& totals) {
  const auto found = std::ranges::find(frontends_, name, &Frontend::name);
  return found != frontends_.end() ? *found : frontends_.emplace_back(name, workers_, totals);
}

void Balancer::Wake() const { eventfd_write(wakeup_.get(), 1); }

void Balancer::Run() {
  std::unique_lock lock(mutex_);
  turned_.wait(lock, [this] { return phase_ != Phase::kPrepared || exiting_; });
  while (!exiting_) {
    const Time next = Turn(Clock::now());
    turned_.notify_all();
    std::vector<pollfd> sockets = {{wakeup_.get(), POLLIN}};
    for (const auto& server : http_) {
      sockets.push_back({server->events_socket(), POLLIN});
      sockets.push_back({server->listener_socket(), POLLIN});
    }
    lock.unlock();
    const Duration sleep = std::max(next - Clock::now(), Duration::zero());
    poll(sockets.data(), sockets.size(),
         std::chrono::ceil<std::chrono::milliseconds>(sleep).count());
    if (eventfd_t count = 0; sockets[0].revents != 0) eventfd_read(wakeup_.get(), &count);
    lock.lock();
  }
}

Time Balancer::Turn(Time now) {
  observers_.Report(*registry_, now);
  ApplyChanges(now);
  for (const auto& server : http_) server->Turn(now);
  LogClosedConnections();
  shed_log_.Look(frontends_, log_, now);
  // The longest sleep bounds how late shedding, or a change of this host's addresses, is noticed.
  Time next =
      std::min({now + kLongestSleep, next_close_, orders_.next_deadline(), AdvanceStop(now)});
  for (const auto& server : http_) next = std::min(next, server->NextTurn(now));
  return next;
}

// Brings the data plane, the disk and the observers in line with the registry.
void Balancer::ApplyChanges(Time now) {
  orders_.Apply(*registry_, now);
  Publish();
  next_close_ = registry_->CloseDue(
      {.cut = [this](const Backend& backend, size_t count,
                     CloseReason reason) { return data_plane_->Cut(backend, count, reason); },
       .last_heard = [this](const Backend& backend) { return data_plane_->LastHeard(backend); }},
      now);
  registry_->ForgetFinished(now);
  observers_.Follow(*registry_, orders_.names());
  if (state_file_ && saved_ != registry_->saved()) {
    saved_ = registry_->saved();
    state_file_->Save(*saved_);
  }
  orders_.Answer(*registry_, state_file_.get(), now);
}

void Balancer::Publish() {
  BackendSet set = registry_->Set();
  if (set == published_) return;
  published_ = set;
  data_plane_->Publish(std::move(set));
}

void Balancer::LogClosedConnections() {
  if (!options_.log_connections) return;
  for (const auto& [summary, closed_at, reason] : data_plane_->TakeClosed()) {
    log_.Info(
        "connection_closed",
        {{"frontend", summary.frontend->name()},
         {"client", summary.client.ToString()},
         {"backend", summary.backend ? summary.backend->ToString() : ""},
         {"age_seconds", std::chrono::duration<double>(closed_at - summary.accepted_at).count()},
         {"bytes_to_backend", summary.bytes_to_backend},
         {"bytes_to_client", summary.bytes_to_client},
         {"reason", Name(reason)}});
  }
}

void Balancer::BeginStop() {
  const std::lock_guard lock(mutex_);
  if (phase_ != Phase::kServing) return;
  phase_ = Phase::kDelaying;
  phase_ends_ = Clock::now() + options_.shutdown_delay;
  log_.Info("stopping", {{"delay", FormatDuration(options_.shutdown_delay)},
                         {"grace", FormatDuration(options_.shutdown_grace)}});
  Wake();
}

Time Balancer::AdvanceStop(Time now) {
  if (phase_ == Phase::kDelaying && now >= phase_ends_) {
    data_plane_->StopAccepting();
    listeners_.CloseFrontends();
    phase_ = Phase::kFinishing;
    phase_ends_ = now + options_.shutdown_grace;
  }
  if (phase_ != Phase::kFinishing) return phase_ends_;
  if (now < phase_ends_ && std::ranges::any_of(frontends_, &Frontend::connections)) {
    return now + kStopTick;
  }
  phase_ = Phase::kStopped;
  phase_ends_ = kNever;
  return kNever;
}

bool Balancer::Stopped() {
  const std::lock_guard lock(mutex_);
  return phase_ == Phase::kStopped;
}

void Balancer::AwaitStopped() {
  std::unique_lock lock(mutex_);
  turned_.wait(lock, [this] { return phase_ == Phase::kStopped; });
}

}  // namespace apilb
