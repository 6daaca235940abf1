#include "control/state/saved_state.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "absl/strings/str_cat.h"
#include "control/base/result.h"
#include "control/state/attributes_json.h"

namespace apilb {
namespace {

template <typename Set>
nlohmann::json SavedList(const Set& set) {
  nlohmann::json list = nlohmann::json::array();
  for (const auto& item : set) list.push_back(item.ToString());
  return list;
}

nlohmann::json SavedBackends(const std::map<BackendSpec, BackendAttributes>& backends) {
  nlohmann::json list = nlohmann::json::array();
  for (const auto& [spec, attributes] : backends) {
    nlohmann::json& item = list.emplace_back();
    item["address"] = spec.ToString();
    ForEachAttribute([&item](const AttributeRule& rule, auto value) { item[rule.name] = value; },
                     attributes);
    if (attributes.max_connections == 0) item.erase(kMaxConnectionsRule.name);
  }
  return list;
}

nlohmann::json SavedJson(const SavedPool& pool) {
  const SavedState& state = pool.state;
  nlohmann::json file = {
      {"added", SavedBackends(state.added)},       {"removed", SavedList(state.removed)},
      {"excluded", SavedList(state.excluded)},     {"drained", SavedList(state.drained)},
      {"discovered", SavedList(state.discovered)},
  };
  if (!state.dropped.empty()) file["dropped"] = SavedList(state.dropped);
  if (!state.endpoints.empty()) file["endpoints"] = SavedBackends(state.endpoints);
  for (const auto& [spec, deadline] : state.external_drains) {
    nlohmann::json& item = file["fleet_drains"].emplace_back();
    item["address"] = spec.ToString();
    if (deadline) item["deadline"] = FormatDuration(*deadline);
  }
  for (const auto& [name, addresses] : pool.answers) {
    for (const Address& address : addresses) file["resolved"][name].push_back(address.ip());
  }
  return file;
}

}  // namespace

absl::Status CheckSavable(const Settings& settings) {
  try {
    if (nlohmann::json(settings).dump().size() <= kMaxSavedSettings) return absl::OkStatus();
    return absl::InvalidArgumentError(
        "its names, networks and paths are over the limit of 8 KiB together");
  } catch (const nlohmann::json::exception&) {
    return absl::InvalidArgumentError("a value is not UTF-8, which the state file needs");
  }
}

StateText::StateText(const SavedPools& pools) {
  for (const auto& [name, pool] : pools) Replace(name, pool);
}

void StateText::Replace(const std::string& name, const SavedPool& pool) {
  if (name == kDefaultPool) {
    default_ = pool;
  } else if (pool == SavedPool()) {
    lines_.erase(name);
  } else {
    nlohmann::json saved = SavedJson(pool);
    if (pool.settings) saved[pool.of_service ? "service" : "settings"] = *pool.settings;
    lines_[name] =
        absl::StrCat("    ", nlohmann::json(name).dump(), ": ",
                     saved.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  }
}

std::string StateText::Whole() const {
  nlohmann::json file = SavedJson(default_);
  file["format"] = kStateFormat;
  std::string text = file.dump(2);
  text.erase(text.rfind('\n'));  // Drops the closing brace, so that "pools" can follow.
  text.append(",\n  \"pools\": {");
  const char* before = "\n";
  for (const auto& [name, line] : lines_) text.append(std::exchange(before, ",\n")).append(line);
  return text.append(lines_.empty() ? "}\n}\n" : "\n  }\n}\n");
}

std::string EncodePools(const SavedPools& pools) { return StateText(pools).Whole(); }

absl::StatusOr<SavedPools> DecodePools(std::string_view text) {
  APILB_ASSIGN_OR_RETURN(StateReading reading, ReadStateText(text));
  if (!reading.skipped.empty()) return absl::InvalidArgumentError(reading.skipped);
  return std::move(reading.pools);
}

std::string EncodeState(const SavedState& state) { return EncodePools({{kDefaultPool, {state}}}); }

absl::StatusOr<SavedState> DecodeState(std::string_view text) {
  APILB_ASSIGN_OR_RETURN(SavedPools pools, DecodePools(text));
  return std::move(pools[kDefaultPool].state);
}

}  // namespace apilb
