#include "control/base/bounded_json.h"

#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "control/base/result.h"

namespace apilb {
namespace {

// Scans the text before it is parsed. The JSON library has no limits of its own, and counting in
// its callback would take quadratic time.
absl::Status CheckJsonLimits(std::string_view text, JsonLimits limits) {
  int depth = 0;
  int values = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') in_string = !in_string;
    if (in_string) {
      i += c == '\\';
    } else if ((c == '[' || c == '{') && ++depth > limits.depth) {
      return absl::InvalidArgumentError(
          absl::StrCat("the JSON nests deeper than ", limits.depth, " levels"));
    } else if (c == ']' || c == '}') {
      --depth;
    } else if (c == ',' && ++values > limits.values) {
      return absl::InvalidArgumentError(
          absl::StrCat("the JSON has more than ", limits.values, " values"));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<nlohmann::json> ParseJsonObject(std::string_view text, JsonLimits limits) {
  APILB_RETURN_IF_ERROR(CheckJsonLimits(text, limits));
  try {
    nlohmann::json json = nlohmann::json::parse(text);
    if (json.is_object()) {
      absl::StatusOr<nlohmann::json> object;
      object.emplace(std::move(json));
      return object;
    }
    return absl::InvalidArgumentError(
        absl::StrCat("expected a JSON object, not ", json.type_name()));
  } catch (const nlohmann::json::parse_error& error) {
    return absl::InvalidArgumentError(
        absl::StrCat("malformed JSON at byte ", error.byte, "; expected an object in UTF-8"));
  } catch (const nlohmann::json::out_of_range&) {
    return absl::InvalidArgumentError("a number in the JSON is out of range");
  }
}

}  // namespace apilb
