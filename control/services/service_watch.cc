#include "control/services/service_watch.h"

#include <algorithm>
#include <utility>

#include "control/base/result.h"

namespace apilb {
namespace {

std::string AsServicesFailure(const std::string& cause) {
  return cause.empty() ? ""
                       : "cannot follow the Services, so their pools stay as they are: " + cause;
}

}  // namespace

ServiceWatch::ServiceWatch(const Options& options, ServicesAccess access, Log& log,
                           const Notify& notify)
    : access_(std::move(access)),
      log_(log),
      resolver_(notify),
      services_(std::make_shared<Mirror<Service>>(
          [rules = ServiceRules(options)](const nlohmann::json& object) {
            return ReadService(object, rules);
          })),
      slice_changes_(std::make_shared<Mirror<ServiceSlice>>(ReadServiceSlice)) {}

absl::StatusOr<std::unique_ptr<ServiceWatch>> ServiceWatch::Start(const Options& options, Log& log,
                                                                  const Notify& notify) {
  APILB_ASSIGN_OR_RETURN(const ServicesAccess access, AccessToServices(options));
  std::unique_ptr<ServiceWatch> self(new ServiceWatch(options, access, log, notify));
  const auto warn = [&log, access](const std::string& line) {
    log.Warning("credentials", {{"reason", access.Explain(line)}});
  };
  APILB_ASSIGN_OR_RETURN(
      self->credentials_,
      CredentialWatch::Start(access.check, "--services", warn, CredentialWatch::FirstRead::kLater));
  APILB_ASSIGN_OR_RETURN(self->client_,
                         KubeClient::Start(access.check, self->credentials_->current(), notify));
  self->client_->Watch({.path = "/api/v1/services",
                        .selector = "labelSelector=" + EscapeForUrl(options.services),
                        .rights = "apilb's user to list and watch services in all namespaces"},
                       self->services_);
  self->client_->Watch(
      {.path = "/apis/discovery.k8s.io/v1/endpointslices",
       .selector = "labelSelector=" + EscapeForUrl("kubernetes.io/service-name"),
       .rights =
           "apilb's user to list and watch endpointslices.discovery.k8s.io in all namespaces"},
      self->slice_changes_);
  return self;
}

void ServiceWatch::FindServers() {
  const std::shared_ptr<const Credentials> credentials = credentials_->current()();
  if (!credentials) return;
  const auto server =
      ParseBackendSpec(access_.server.empty() ? credentials->server : access_.server, 443);
  if (!server.ok()) return;
  if (std::exchange(server_, *server) != *server) resolver_.SetNames({server->host});
  for (Resolution& resolution : resolver_.TakeChanges()) {
    if (resolution.name == server->host) resolution_ = std::move(resolution);
  }
  std::vector<KubeServer> servers;
  for (const Address& address : resolution_.addresses) {
    if (resolution_.name == server->host) servers.push_back({address.WithPort(server->port)});
  }
  client_->SetServers(std::move(servers));
}

// No notification comes when the credentials have been read, so they are polled for.
Time ServiceWatch::next_look(Time now) const {
  if (server_) return kNever;
  return now + std::chrono::milliseconds(credentials_->current()() ? 250 : 2);
}

void ServiceWatch::TakeSlices(std::set<std::string>& changed) {
  auto changes = slice_changes_->TakeChanges();
  if (!changes) return;
  has_slices_ = true;
  for (auto& [key, slice] : *changes) {
    // The periodic list brings every slice again.
    if (slice && SlicesOf(slice->pool).contains(key) && SlicesOf(slice->pool).at(key) == *slice) {
      continue;
    }
    if (const auto before = pool_of_slice_.extract(key)) {
      const std::string& pool = *changed.insert(before.mapped()).first;
      slices_.at(pool).erase(key);
      if (slices_.at(pool).empty()) slices_.erase(pool);
    }
    if (!slice) continue;
    const std::string& pool = pool_of_slice_[key] = *changed.insert(slice->pool).first;
    slices_[pool][key] = *std::move(slice);
  }
}

std::optional<ServiceWatch::Changes> ServiceWatch::TakeChanges() {
  FindServers();
  for (const std::string& news : {services_->TakeNewFailure(), slice_changes_->TakeNewFailure()}) {
    if (!news.empty()) log_.Warning("services_failing", {{"reason", AsServicesFailure(news)}});
  }
  Changes changes;
  TakeSlices(changes.sliced);
  if (!has_slices_) return std::nullopt;
  changes.at_home =
      !has_services_ || std::ranges::any_of(changes.sliced, [this](const std::string& pool) {
        return pool.starts_with(home_);
      });
  if (auto services = services_->TakeChanges()) {
    has_services_ = true;
    for (auto& [key, service] : *services) {
      std::string pool = key;
      std::ranges::replace(pool, '/', '.');
      changes.services[pool] = std::move(service);
    }
  }
  return has_services_ ? std::optional(std::move(changes)) : std::nullopt;
}

const ServiceSlices& ServiceWatch::SlicesOf(const std::string& pool) const {
  static const auto* const none = new ServiceSlices();
  const auto found = slices_.find(pool);
  return found != slices_.end() ? found->second : *none;
}

std::set<Address> ServiceWatch::Replicas(const std::function<bool(const Address&)>& is_own) const {
  std::set<Address> replicas;
  for (auto at = slices_.lower_bound(home_); at != slices_.end() && at->first.starts_with(home_);
       ++at) {
    std::set<Address> listed;
    for (const auto& [key, slice] : at->second) {
      for (const auto& [name, port] : slice.ports) {
        for (const ServiceSlice::Endpoint& endpoint : slice.endpoints) {
          if (const auto address = Address::FromIp(endpoint.address, port)) listed.insert(*address);
        }
      }
    }
    if (std::ranges::any_of(listed, is_own)) replicas.merge(listed);
  }
  return replicas;
}

std::string ServiceWatch::failure() const {
  if (resolution_.addresses.empty() && !resolution_.error.empty()) {
    return AsServicesFailure(resolution_.name + ": " + resolution_.error);
  }
  if (const std::string files = credentials_->failure(); !files.empty())
    return access_.Explain(files);
  const std::string of_services = services_->failure();
  return AsServicesFailure(of_services.empty() ? slice_changes_->failure() : of_services);
}

}  // namespace apilb
