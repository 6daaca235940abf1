#include "control/fleet/fleet_orders.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "control/base/result.h"
#include "control/base/text.h"
#include "dataplane/shared/backend_set.h"

namespace apilb {
namespace {

constexpr size_t kMaxOrderBytes = 1024;

bool IsDrainKey(const std::string& key) {
  return absl::EqualsIgnoreCase(key, "drain") || absl::StartsWithIgnoreCase(key, "drain.");
}

// `kubectl create configmap --from-file` keeps a file's byte order mark and line ends.
std::vector<std::string> WordsOfOrder(const std::string& value) {
  return absl::StrSplit(std::string(WithoutByteOrderMark(value)), absl::ByAnyChar(" \t\r\n"),
                        absl::SkipEmpty());
}

// If `word` has the form "name=VALUE", returns VALUE.
std::optional<std::string> ValueOfWord(const std::string& word, const std::string& name) {
  if (!absl::StartsWithIgnoreCase(word, name + "=")) return std::nullopt;
  return word.substr(name.size() + 1);
}

// Text in the exact form that apilbctl writes is taken as it stands, so that an order from an
// earlier release cannot make the whole ConfigMap malformed. A person wrote any other text.
absl::StatusOr<BackendSpec> ParseDrainedBackend(const std::string& text) {
  absl::StatusOr<BackendSpec> literal = ParseLiteralBackendSpec(text, kFleetBackendPort);
  if (literal.ok() && literal->ToString() == text) return literal;
  return ParseBackendSpec(text, kFleetBackendPort);
}

absl::Status ReadDrainOrder(const std::vector<std::string>& words, Drains& drains) {
  const auto text = words.size() == 2 ? ValueOfWord(words[1], "deadline") : std::nullopt;
  if (words.size() != 1 && !text) {
    return absl::InvalidArgumentError("write one backend, as 'HOST:PORT [deadline=30s]'");
  }
  APILB_ASSIGN_OR_RETURN(const BackendSpec backend, ParseDrainedBackend(words[0]));
  std::optional<Duration>& deadline = drains[backend];
  if (drains.size() > kMaxBackends) {
    return absl::InvalidArgumentError(absl::StrCat("at most ", kMaxBackends, " drains fit"));
  }
  if (!text) return absl::OkStatus();
  APILB_ASSIGN_OR_RETURN(const Duration given, ParseDuration(*text));
  deadline = std::min(deadline.value_or(given), given);
  return absl::OkStatus();
}

absl::Status ReadRebalanceOrder(const std::vector<std::string>& words, FleetOrders& orders) {
  absl::Status malformed =
      absl::InvalidArgumentError("write 'at=2030-01-31T12:00:00Z [over=1m] [fail-back]'");
  if (orders.rebalance) return absl::InvalidArgumentError("it is there twice; keep one");
  FleetRebalance rebalance;
  std::optional<WallTime> at;
  for (const std::string& word : words) {
    if (const auto time = ValueOfWord(word, "at")) {
      at = ParseKubeTime(*time);
    } else if (const auto over = ValueOfWord(word, "over")) {
      APILB_ASSIGN_OR_RETURN(rebalance.over, ParseDuration(*over));
    } else if (absl::EqualsIgnoreCase(word, "fail-back")) {
      rebalance.fail_back = true;
    } else {
      return malformed;
    }
  }
  if (!at) return malformed;
  rebalance.at = *at;
  orders.rebalance = rebalance;
  return absl::OkStatus();
}

absl::Status ReadOrder(const std::string& key, const std::string& value, FleetOrders& orders) {
  if (value.size() > kMaxOrderBytes) return absl::InvalidArgumentError("it is over 1 KiB");
  if (IsDrainKey(key)) return ReadDrainOrder(WordsOfOrder(value), orders.drains);
  if (absl::EqualsIgnoreCase(key, kRebalanceKey)) {
    return ReadRebalanceOrder(WordsOfOrder(value), orders);
  }
  return absl::InvalidArgumentError("it is no order; the keys are drain.ANYTHING and rebalance");
}

}  // namespace

OrderSheet ReadOrderSheet(const nlohmann::json& config_map) {
  OrderSheet sheet{.version = MetadataOf(config_map, "resourceVersion"),
                   .has_binary_data = !FieldOf(config_map, "binaryData").empty()};
  const nlohmann::json& data = FieldOf(config_map, "data");
  for (const auto& item : data.items()) sheet.data[item.key()] = TextOf(data, item.key().c_str());
  return sheet;
}

absl::StatusOr<FleetOrders> ParseFleetOrders(const OrderSheet& sheet) {
  if (sheet.has_binary_data) {
    return absl::InvalidArgumentError("it has binaryData; put the orders under data, in UTF-8");
  }
  FleetOrders orders;
  for (const auto& [key, value] : sheet.data) {
    const absl::Status status = ReadOrder(key, value, orders);
    if (status.ok()) continue;
    return absl::InvalidArgumentError(absl::StrCat("key ", Quoted(key), ": ", status.message()));
  }
  return orders;
}

std::optional<BackendSpec> DrainedBy(const std::string& key, const std::string& value) {
  const std::vector<std::string> words = WordsOfOrder(value);
  if (!IsDrainKey(key) || words.empty()) return std::nullopt;
  const auto backend = ParseDrainedBackend(words[0]);
  return backend.ok() ? std::optional(*backend) : std::nullopt;
}

std::pair<std::string, std::string> DrainEntry(const BackendSpec& backend,
                                               std::optional<Duration> deadline) {
  // Kubernetes allows no colon in a key, and at most 253 characters.
  const std::string host = backend.host.size() > 200 ? ShortHash(backend.host) : backend.host;
  return {absl::StrCat("drain.", absl::StrReplaceAll(host, {{":", "_"}}), "_", backend.port),
          backend.ToString() + (deadline ? " deadline=" + FormatDuration(*deadline) : "")};
}

std::string RebalanceEntry(const FleetRebalance& rebalance) {
  return absl::StrCat("at=", FormatKubeTime(rebalance.at), " over=", FormatDuration(rebalance.over),
                      rebalance.fail_back ? " fail-back" : "");
}

std::string ConfigMapsPath(const FleetName& fleet) {
  return "/api/v1/namespaces/" + fleet.space + "/configmaps";
}

KubeQuery OrdersQuery(const FleetName& fleet) {
  return {.path = ConfigMapsPath(fleet),
          .selector = "fieldSelector=metadata.name%3D" + fleet.name,
          .rights = absl::StrCat("its user to list and watch configmaps named ", fleet.name,
                                 " in namespace ", fleet.space)};
}

}  // namespace apilb
