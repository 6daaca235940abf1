// A backend's attributes as keys of a JSON object, for the API and the state file.
#pragma once

#include <nlohmann/json.hpp>

#include "absl/status/status.h"
#include "control/state/order.h"
#include "dataplane/shared/backend_attributes.h"

namespace apilb {

// Copies the attributes that `object` has into `holder`, which is a BackendAttributes or a
// BackendOrder. The other attributes keep their values. Fails if a value is not allowed.
template <typename Holder>
absl::Status ReadAttributes(const nlohmann::json& object, Holder& holder) {
  absl::Status status;
  ForEachAttribute(
      [&](const AttributeRule& rule, auto& member) {
        const auto found = object.find(rule.name);
        if (found == object.end()) return;
        std::optional<int64_t> number;
        if (found->is_number_integer()) number = found->get<int64_t>();
        status.Update(CheckAttribute(rule, number));
        if (status.ok()) member = found->get<int>();
      },
      holder);
  return status;
}

}  // namespace apilb
