#include "control/backends/saved_state.h"

#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "control/backends/attributes_json.h"
#include "control/base/bounded_json.h"
#include "control/base/result.h"

namespace apilb {
namespace {

template <typename Set>
nlohmann::json SavedList(const Set& set) {
  nlohmann::json list = nlohmann::json::array();
  for (const auto& item : set) list.push_back(item.ToString());
  return list;
}

absl::StatusOr<BackendSpec> SavedSpec(const nlohmann::json& text) {
  return ParseBackendSpec(text.get<std::string>(), /*default_port=*/6443);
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

// Throws where a key is missing or has the wrong type.
absl::StatusOr<SavedState> ReadSavedState(const nlohmann::json& file) {
  const int64_t format = file.at("format").get_ref<const uint64_t&>();
  if (format != kStateFormat) {
    return absl::Status(
        format > kStateFormat ? absl::StatusCode::kUnimplemented
                              : absl::StatusCode::kInvalidArgument,
        absl::StrCat("it has format ", format, ", and this apilb reads format ", kStateFormat));
  }
  SavedState state;
  for (const nlohmann::json& backend : SavedArray(file, "added")) {
    APILB_ASSIGN_OR_RETURN(const BackendSpec spec, SavedSpec(backend.at("address")));
    APILB_RETURN_IF_ERROR(ReadAttributes(backend, state.added[spec]));
  }
  APILB_RETURN_IF_ERROR(ReadSavedList(SavedArray(file, "removed"), SavedSpec, state.removed));
  APILB_RETURN_IF_ERROR(ReadSavedList(SavedArray(file, "excluded"), SavedAddress, state.excluded));
  APILB_RETURN_IF_ERROR(ReadSavedList(SavedArray(file, "drained"), SavedSpec, state.drained));
  APILB_RETURN_IF_ERROR(
      ReadSavedList(SavedArray(file, "discovered"), SavedAddress, state.discovered));
  if (!file.contains("dropped")) return state;
  for (const nlohmann::json& text : SavedArray(file, "dropped")) {
    APILB_ASSIGN_OR_RETURN(const Address address, SavedAddress(text));
    state.dropped.push_back(address);
    if (state.dropped.size() > kMaxDropped) state.dropped.erase(state.dropped.begin());
  }
  return state;
}

}  // namespace

std::string EncodeState(const SavedState& state) {
  nlohmann::json added = nlohmann::json::array();
  for (const auto& [spec, attributes] : state.added) {
    nlohmann::json& item = added.emplace_back();
    item["address"] = spec.ToString();
    ForEachAttribute([&item](const AttributeRule& rule, auto value) { item[rule.name] = value; },
                     attributes);
    // A file that uses nothing new reads as it always has.
    if (attributes.max_connections == 0) item.erase(kMaxConnectionsRule.name);
  }
  nlohmann::json file = {
      {"format", kStateFormat},
      {"added", added},
      {"removed", SavedList(state.removed)},
      {"excluded", SavedList(state.excluded)},
      {"drained", SavedList(state.drained)},
      {"discovered", SavedList(state.discovered)},
  };
  if (!state.dropped.empty()) file["dropped"] = SavedList(state.dropped);
  return file.dump(2) + "\n";
}

absl::StatusOr<SavedState> DecodeState(std::string_view text) {
  if (text.size() > kMaxStateSize) return absl::InvalidArgumentError("it is larger than 1 MiB");
  APILB_ASSIGN_OR_RETURN(const nlohmann::json file, ParseJsonObject(text));
  try {
    return ReadSavedState(file);
  } catch (const nlohmann::json::exception& error) {
    return absl::InvalidArgumentError(error.what());
  }
}

}  // namespace apilb
