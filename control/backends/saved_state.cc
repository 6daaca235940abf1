#include "control/backends/saved_state.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "absl/strings/str_cat.h"
#include "control/backends/attributes_json.h"
#include "control/base/bounded_json.h"
#include "control/base/result.h"
#include "control/config/pool_settings.h"

namespace apilb {
namespace {

constexpr int kMaxStateValues = 1 << 20;

template <typename Set>
nlohmann::json SavedList(const Set& set) {
  nlohmann::json list = nlohmann::json::array();
  for (const auto& item : set) list.push_back(item.ToString());
  return list;
}

absl::StatusOr<BackendSpec> SavedSpec(const nlohmann::json& text) {
  return ParseLiteralBackendSpec(text.get<std::string>(), /*default_port=*/6443);
}

absl::StatusOr<Address> SavedAddress(const nlohmann::json& text) {
  APILB_ASSIGN_OR_RETURN(const BackendSpec spec, SavedSpec(text));
  return Address::Parse(spec.ToString());
}

const nlohmann::json::array_t& SavedArray(const nlohmann::json& file, const char* key) {
  return file.at(key).get_ref<const nlohmann::json::array_t&>();
}

template <typename Item, typename Parse>
absl::Status ReadSavedList(const nlohmann::json::array_t& list, Parse parse, std::set<Item>& out) {
  for (const nlohmann::json& text : list) {
    APILB_ASSIGN_OR_RETURN(Item item, parse(text));
    out.insert(std::move(item));
  }
  return absl::OkStatus();
}

absl::Status ReadSavedBackends(const nlohmann::json::array_t& list,
                               std::map<BackendSpec, BackendAttributes>& out) {
  for (const nlohmann::json& backend : list) {
    APILB_ASSIGN_OR_RETURN(const BackendSpec spec, SavedSpec(backend.at("address")));
    APILB_RETURN_IF_ERROR(ReadAttributes(backend, out[spec]));
  }
  return absl::OkStatus();
}

absl::Status ReadSavedFleetDrains(const nlohmann::json::array_t& list, SavedState& state) {
  for (const nlohmann::json& drain : list) {
    APILB_ASSIGN_OR_RETURN(const BackendSpec spec, SavedSpec(drain.at("address")));
    std::optional<Duration>& deadline = state.fleet_drains[spec];
    if (!drain.contains("deadline")) continue;
    APILB_ASSIGN_OR_RETURN(deadline, ParseDuration(drain["deadline"].get<std::string>()));
  }
  return absl::OkStatus();
}

// Throws where a key is missing or has the wrong type.
absl::StatusOr<SavedState> ReadSavedState(const nlohmann::json& file) {
  SavedState state;
  APILB_RETURN_IF_ERROR(ReadSavedBackends(SavedArray(file, "added"), state.added));
  APILB_RETURN_IF_ERROR(ReadSavedList(SavedArray(file, "removed"), SavedSpec, state.removed));
  APILB_RETURN_IF_ERROR(ReadSavedList(SavedArray(file, "excluded"), SavedAddress, state.excluded));
  APILB_RETURN_IF_ERROR(ReadSavedList(SavedArray(file, "drained"), SavedSpec, state.drained));
  APILB_RETURN_IF_ERROR(
      ReadSavedList(SavedArray(file, "discovered"), SavedAddress, state.discovered));
  if (file.contains("fleet_drains")) {
    APILB_RETURN_IF_ERROR(ReadSavedFleetDrains(SavedArray(file, "fleet_drains"), state));
  }
  if (file.contains("endpoints")) {
    APILB_RETURN_IF_ERROR(ReadSavedBackends(SavedArray(file, "endpoints"), state.endpoints));
  }
  if (!file.contains("dropped")) return state;
  for (const nlohmann::json& text : SavedArray(file, "dropped")) {
    APILB_ASSIGN_OR_RETURN(const Address address, SavedAddress(text));
    state.dropped.push_back(address);
    if (state.dropped.size() > kMaxDropped) state.dropped.erase(state.dropped.begin());
  }
  return state;
}

absl::StatusOr<SavedPools> ReadSavedPools(const nlohmann::json& file) {
  const int64_t format = file.at("format").get_ref<const uint64_t&>();
  if (format < 1 || format > kStateFormat) {
    return absl::Status(format > kStateFormat ? absl::StatusCode::kUnimplemented
                                              : absl::StatusCode::kInvalidArgument,
                        absl::StrCat("it has format ", format,
                                     ", and this apilb reads formats 1 to ", kStateFormat));
  }
  SavedPools pools;
  APILB_ASSIGN_OR_RETURN(pools[kDefaultPool].state, ReadSavedState(file));
  if (format > 1) {
    for (const auto& [name, saved] : file.at("pools").get_ref<const nlohmann::json::object_t&>()) {
      APILB_RETURN_IF_ERROR(CheckPoolName(name));
      SavedPool& pool = pools[name];
      APILB_ASSIGN_OR_RETURN(pool.state, ReadSavedState(saved));
      pool.of_service = saved.contains("service");
      if (!pool.of_service && !saved.contains("settings")) continue;
      pool.settings = saved[pool.of_service ? "service" : "settings"].get<Settings>();
      APILB_ASSIGN_OR_RETURN(const PoolOptions options, PoolFromSettings(name, *pool.settings));
      APILB_RETURN_IF_ERROR(CheckOrderedPool(options));
    }
  }
  std::erase_if(pools, [](const auto& item) { return item.second == SavedPool(); });
  return pools;
}

nlohmann::json SavedBackends(const std::map<BackendSpec, BackendAttributes>& backends) {
  nlohmann::json list = nlohmann::json::array();
  for (const auto& [spec, attributes] : backends) {
    nlohmann::json& item = list.emplace_back();
    item["address"] = spec.ToString();
    ForEachAttribute([&item](const AttributeRule& rule, auto value) { item[rule.name] = value; },
                     attributes);
    // A file that uses nothing new reads as it always has.
    if (attributes.max_connections == 0) item.erase(kMaxConnectionsRule.name);
  }
  return list;
}

nlohmann::json SavedJson(const SavedState& state) {
  nlohmann::json file = {
      {"added", SavedBackends(state.added)},       {"removed", SavedList(state.removed)},
      {"excluded", SavedList(state.excluded)},     {"drained", SavedList(state.drained)},
      {"discovered", SavedList(state.discovered)},
  };
  if (!state.dropped.empty()) file["dropped"] = SavedList(state.dropped);
  if (!state.endpoints.empty()) file["endpoints"] = SavedBackends(state.endpoints);
  for (const auto& [spec, deadline] : state.fleet_drains) {
    nlohmann::json& item = file["fleet_drains"].emplace_back();
    item["address"] = spec.ToString();
    if (deadline) item["deadline"] = FormatDuration(*deadline);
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
    default_ = pool.state;
  } else if (pool == SavedPool()) {
    lines_.erase(name);
  } else {
    nlohmann::json saved = SavedJson(pool.state);
    if (pool.settings) saved[pool.of_service ? "service" : "settings"] = *pool.settings;
    lines_[name] =
        absl::StrCat("    ", nlohmann::json(name).dump(), ": ",
                     saved.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  }
}

std::string StateText::Whole() const {
  nlohmann::json file = SavedJson(default_);
  file["format"] = lines_.empty() ? 1 : 2;
  std::string text = file.dump(2);
  if (lines_.empty()) return text + "\n";
  text.erase(text.rfind('\n'));  // With the brace that ends it.
  const char* before = ",\n  \"pools\": {\n";
  for (const auto& [name, line] : lines_) text.append(std::exchange(before, ",\n")).append(line);
  return text.append("\n  }\n}\n");
}

std::string EncodePools(const SavedPools& pools) { return StateText(pools).Whole(); }

absl::StatusOr<SavedPools> DecodePools(std::string_view text) {
  if (text.size() > kMaxStateSize) return absl::InvalidArgumentError("it is larger than 64 MiB");
  APILB_ASSIGN_OR_RETURN(const nlohmann::json file,
                         ParseJsonObject(text, {.values = kMaxStateValues}));
  try {
    return ReadSavedPools(file);
  } catch (const nlohmann::json::exception& error) {
    return absl::InvalidArgumentError(error.what());
  }
}

std::string EncodeState(const SavedState& state) { return EncodePools({{kDefaultPool, {state}}}); }

absl::StatusOr<SavedState> DecodeState(std::string_view text) {
  APILB_ASSIGN_OR_RETURN(SavedPools pools, DecodePools(text));
  return std::move(pools[kDefaultPool].state);
}

}  // namespace apilb
