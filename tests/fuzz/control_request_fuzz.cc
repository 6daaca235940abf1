// Input is "METHOD PATH KEY=VALUE...", a newline, and the body. A refusal is a 4xx with a JSON
// error, an order can be applied and saved, and the admin port takes no order.
#include <nlohmann/json.hpp>

#include "absl/strings/str_split.h"
#include "control/api/api_request.h"
#include "control/config/pool_settings.h"
#include "control/registry/membership.h"
#include "dataplane/base/invariant.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using apilb::ApiCall;
  const std::pair<std::string, std::string> parts = absl::StrSplit(
      std::string(reinterpret_cast<const char*>(data), size), absl::MaxSplits('\n', 1));
  const std::vector<std::string> words = absl::StrSplit(parts.first, ' ');
  if (words.size() < 2) return 0;
  apilb::HttpRequest request{.method = words[0], .path = words[1], .body = parts.second};
  for (size_t i = 2; i < words.size(); ++i) {
    const std::pair<std::string, std::string> pair =
        absl::StrSplit(words[i], absl::MaxSplits('=', 1));
    request.query.push_back(pair);
  }

  for (const apilb::Access access : {apilb::Access::kControl, apilb::Access::kAdmin}) {
    const auto parsed = apilb::ParseRequest(request, access);
    if (const auto* refusal = std::get_if<apilb::HttpResponse>(&parsed)) {
      APILB_INVARIANT(refusal->status / 100 == 4);
      APILB_INVARIANT(nlohmann::json::parse(refusal->body).at("error").is_string());
    } else if (ApiCall call = std::get<ApiCall>(parsed); call.kind == ApiCall::Kind::kSetPool) {
      APILB_INVARIANT(access == apilb::Access::kControl);
      const auto pool = apilb::PoolFromSettings(call.pool, call.settings);
      if (!pool.ok() || !CheckOrderedPool(*pool).ok()) continue;
      const apilb::SavedPools saved = {{call.pool, {.settings = ChangedPoolSettings(*pool)}}};
      if (!apilb::CheckSavable(ChangedPoolSettings(*pool)).ok()) continue;
      APILB_INVARIANT(apilb::DecodePools(EncodePools(saved)).value() == saved);
    } else if (call.kind == ApiCall::Kind::kOrder) {
      APILB_INVARIANT(access == apilb::Access::kControl);
      auto targets = ParseTargets(call.backends.value_or(std::vector<apilb::BackendOrder>()), 6443);
      if (!targets.ok()) continue;
      call.order.targets = *std::move(targets);
      apilb::Membership membership({{{"cp-1", 6443}, {}}}, {});
      membership.Apply(call.order);
      APILB_INVARIANT(apilb::DecodeState(EncodeState(membership.saved())).value() ==
                      membership.saved());
    }
  }
  return 0;
}
