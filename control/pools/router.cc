#include "control/pools/router.h"

#include <algorithm>
#include <utility>

#include "control/base/result.h"
#include "control/config/frontend_plan.h"
#include "control/config/pool_settings.h"

namespace apilb {
namespace {

std::string RouteKey(const std::string& server_name) {
  return server_name.substr(server_name.starts_with('*') ? 1 : 0);
}

}  // namespace

Router::Router(const Options& options, int workers)
    : options_(options), frontends_(Frontends(options).value()), published_(workers) {}

absl::Status Router::Check(const std::string& name, const PoolOptions& pool) const {
  APILB_RETURN_IF_ERROR(RoutingFrontends(options_, pool).status());
  APILB_ASSIGN_OR_RETURN(const std::vector<std::string> names, ServerNames(pool));
  for (const std::string& server_name : names) {
    const NameRoute* route = routes_.by_name.Find(RouteKey(server_name));
    if (route == nullptr || route->pool->pool_name() == name) continue;
    return NameIsClaimed(server_name, route->pool->pool_name());
  }
  return absl::OkStatus();
}

std::string Router::RivalFor(const std::string& server_name, const std::string& name) const {
  for (size_t at = 0; at < server_name.size(); at = server_name.find('.', at + 1)) {
    const NameRoute* route = routes_.by_name.Find(std::string_view(server_name).substr(at));
    if (route != nullptr && route->pool->pool_name() != name) return route->pool->pool_name();
  }
  return "";
}

void Router::Claim(SharedPool& set, const PoolOptions& pool) {
  const std::string& name = set.pool_name();
  left_out_.erase(name);
  if (const absl::Status status = Check(name, pool); !status.ok()) {
    left_out_[name] = std::string(status.message());
  }
  Claims claims{.frontends = pool.frontends.empty() ? kAllFrontends : 0};
  for (const std::string& frontend : pool.frontends) {
    const FrontendRouting routing = RoutingOf(frontend);
    if (!routing.closed) claims.frontends |= routing.bit;
  }
  if (const auto before = claims_.extract(name)) {
    for (const std::string& key : before.mapped().keys) routes_.by_name.Erase(key);
    if (--pools_on_[before.mapped().frontends] == 0) pools_on_.erase(before.mapped().frontends);
  }
  const std::vector<std::string> names = ServerNames(pool).value();
  for (const std::string& server_name : names) {
    const std::string key = RouteKey(server_name);
    if (routes_.by_name.Find(key) != nullptr) continue;
    routes_.by_name.Set(key, {&set, claims.frontends});
    claims.keys.push_back(key);
  }
  if (!claims.keys.empty()) {
    ++pools_on_[claims.frontends];
    claims_.emplace(name, std::move(claims));
  }
  changed_ = true;
}

void Router::Publish() {
  if (!std::exchange(changed_, false)) return;
  const bool refuses = options_.unmatched == Unmatched::kRefuse;
  if (!refuses) routed_ = 0;
  for (const auto& [frontends, pools] : pools_on_) routed_ |= frontends;
  // With --unmatched=refuse, a frontend keeps refusing after its last name is gone. Otherwise the
  // clients of a removed pool would reach the default pool.
  routes_.frontends = refuses && claims_.empty() ? kAllFrontends : routed_;
  routes_.unmatched = refuses ? nullptr : default_;
  routes_.pools =
      std::max<size_t>(claims_.size() + (!refuses && !claims_.contains(default_->pool_name())), 1);
  published_.Publish(routes_);
}

FrontendRouting Router::RoutingOf(const std::string& frontend) {
  const auto found = std::ranges::find(frontends_, frontend, &FrontendSpec::name);
  return {&published_, FrontendBits{1} << (found - frontends_.begin()), found == frontends_.end()};
}

bool Router::Reaches(const SharedPool& set, const PoolOptions& pool) const {
  const auto claims = claims_.find(set.pool_name());
  if (claims != claims_.end() && claims->second.frontends != 0) return true;
  if (&set != default_) return !pool.listen.empty();
  if (frontends_.empty() || options_.unmatched != Unmatched::kRefuse) return true;
  // A frontend that does not route by name leads to the default pool.
  const FrontendBits all = (FrontendBits{1} << frontends_.size()) - 1;
  return (all & ~routes_.frontends) != 0;
}

void Router::AddWarnings(Warnings& warnings) const {
  for (const auto& [pool, why] : left_out_) {
    warnings.Add(WarningKind::kNameNotRouted, "some clients do not reach the pool: " + why);
    warnings.all.back().pool = pool;
  }
}

}  // namespace apilb
