#include "tools/apilbctl/fleet_client.h"

#include <algorithm>
#include <thread>

#include "absl/strings/str_cat.h"
#include "control/base/result.h"
#include "control/credentials/credential_watch.h"
#include "control/sources/resolver.h"

namespace apilb {
namespace {

// Watches are kept this short because apilbctl often reaches the apiserver through an apilb, where
// a drain waits for this very connection to end.
constexpr Duration kBriefWatch = std::chrono::seconds(4);
// How long failed requests are retried. An order may cut the very connection that carries it.
constexpr Duration kFleetPatience = std::chrono::seconds(5);
constexpr Duration kConflictPatience = std::chrono::seconds(60);

absl::Status Within(const std::string& what, const absl::Status& status) {
  return {status.code(), absl::StrCat(what, ": ", status.message())};
}

nlohmann::json PatchBetween(const OrderSheet& before, const FleetClient::Data& after) {
  nlohmann::json data = after;
  for (const auto& [key, value] : before.data) data.emplace(key, nullptr);
  return {{"metadata", {{"resourceVersion", before.version}}}, {"data", data}};
}

}  // namespace

absl::StatusOr<std::unique_ptr<FleetClient>> FleetClient::Connect(const FleetName& fleet,
                                                                  const std::string& kubeconfig) {
  const CheckOptions options{.connect_timeout = std::chrono::seconds(10),
                             .timeout = std::chrono::seconds(20),
                             .server_name = "",
                             .kubeconfig = kubeconfig};
  APILB_ASSIGN_OR_RETURN(Credentials loaded, LoadCredentials(options, "--fleet"));
  APILB_ASSIGN_OR_RETURN(const BackendSpec server, ParseBackendSpec(loaded.server, 443));
  const auto addresses = LookUpName(server.host);
  if (!addresses.ok()) {
    return absl::UnavailableError(absl::StrCat(server.host, ": ", addresses.status().message()));
  }
  std::unique_ptr<FleetClient> self(new FleetClient(fleet));
  const auto ring = [raw = self.get()] {
    const std::lock_guard lock(raw->mutex_);
    raw->has_news_ = true;
    raw->news_.notify_all();
  };
  auto credentials = std::make_shared<const Credentials>(std::move(loaded));
  APILB_ASSIGN_OR_RETURN(self->client_, KubeClient::Start(
                                            options, [credentials] { return credentials; }, ring));
  std::vector<KubeServer> servers;
  for (const Address& address : *addresses) servers.push_back({address.WithPort(server.port)});
  self->client_->SetServers(std::move(servers));
  return self;
}

absl::StatusOr<OrderSheet> FleetClient::Call(const HttpCall& call) {
  APILB_ASSIGN_OR_RETURN(const std::string body, client_->Send(call).get());
  const auto object = ParseKubeJson(body);
  if (object.ok() && TextOf(*object, "kind") == "ConfigMap") return ReadOrderSheet(*object);
  return absl::UnknownError("the reply is no ConfigMap");
}

absl::StatusOr<bool> FleetClient::TryEdit(const std::function<void(Data&)>& edit) {
  const std::string path = ConfigMapsPath(fleet_) + "/" + fleet_.name;
  const absl::StatusOr<OrderSheet> found = Call({.path = path});
  if (!found.ok() && !absl::IsNotFound(found.status())) return found.status();
  const OrderSheet before = found.value_or(OrderSheet());
  OrderSheet after = before;
  edit(after.data);
  if (const auto orders = ParseFleetOrders(after); !orders.ok()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "no instance would obey it; mend it with kubectl: ", orders.status().message()));
  }
  const bool changed = after.data != before.data;
  if (changed && found.ok()) {
    APILB_ASSIGN_OR_RETURN(after, Call({.method = "PATCH",
                                        .path = path,
                                        .content_type = "application/merge-patch+json",
                                        .body = DumpKubeJson(PatchBetween(before, after.data))}));
  } else if (changed) {
    APILB_ASSIGN_OR_RETURN(
        after, Call(CreateCall(ConfigMapsPath(fleet_), {{"apiVersion", "v1"},
                                                        {"kind", "ConfigMap"},
                                                        {"metadata", {{"name", fleet_.name}}},
                                                        {"data", after.data}})));
  }
  versions_ = {after.version};
  return changed;
}

absl::StatusOr<bool> FleetClient::Edit(const std::function<void(Data&)>& edit) {
  const Time began = Clock::now();
  for (;;) {
    absl::StatusOr<bool> changed = TryEdit(edit);
    if (changed.ok()) return changed;
    const Duration patience = absl::IsAborted(changed.status())       ? kConflictPatience
                              : absl::IsUnavailable(changed.status()) ? kFleetPatience
                                                                      : Duration::zero();
    if (Clock::now() - began >= patience) {
      return Within("the ConfigMap " + fleet_.ToString(), changed.status());
    }
    std::this_thread::sleep_for(Jittered(std::chrono::milliseconds(200), 0.1, 1));
  }
}

absl::Status FleetClient::Refresh(Time give_up) {
  if (sheets_) {
    TakeNews(give_up);
    return absl::OkStatus();
  }
  sheets_ = std::make_shared<Mirror<OrderSheet>>(ReadOrderSheet);
  reports_ = std::make_shared<Mirror<InstanceLease>>(ReadLease);
  const auto watch = [this](KubeQuery query, std::shared_ptr<WatchSink> sink) {
    query.watch_time = kBriefWatch;
    client_->Watch(std::move(query), std::move(sink));
  };
  watch(OrdersQuery(fleet_), sheets_);
  watch(LeasesQuery(fleet_), reports_);
  const Time patient_until = Clock::now() + kFleetPatience;
  while (!has_sheet_ || !has_leases_) {
    const absl::Status status = has_sheet_ ? reports_->status() : sheets_->status();
    if (!status.ok() && (!absl::IsUnavailable(status) || Clock::now() >= patient_until)) {
      return Within("cannot read the fleet " + fleet_.ToString(), status);
    }
    TakeNews(Clock::now() + std::chrono::seconds(1));
  }
  return absl::OkStatus();
}

void FleetClient::TakeNews(Time give_up) {
  std::unique_lock lock(mutex_);
  news_.wait_until(lock, give_up, [this] { return std::exchange(has_news_, false); });
  lock.unlock();
  if (auto changes = sheets_->TakeChanges()) {
    has_sheet_ = true;
    sheet_ = (*changes)[fleet_.ToString()].value_or(OrderSheet());
    versions_.insert(sheet_.version);
  }
  if (auto changes = reports_->TakeChanges()) {
    has_leases_ = true;
    for (auto& [key, lease] : *changes) {
      if (lease) named_.insert(lease->instance);
      lease ? void(leases_[key] = *std::move(lease)) : void(leases_.erase(key));
    }
  }
}

std::vector<const InstanceLease*> FleetClient::Instances() const {
  const WallTime oldest = Now() - kLeaseDuration;
  std::vector<const InstanceLease*> live;
  for (const auto& [key, lease] : leases_) {
    if (lease.renewed > oldest) live.push_back(&lease);
  }
  return live;
}

std::set<std::string> FleetClient::SilentInstances() const {
  std::set<std::string> silent = named_;
  for (const InstanceLease* lease : Instances()) silent.erase(lease->instance);
  return silent;
}

std::string FleetClient::failure() const {
  const std::string of_reports = reports_->failure();
  return of_reports.empty() ? sheets_->failure() : of_reports;
}

}  // namespace apilb
