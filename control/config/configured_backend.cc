#include "control/config/configured_backend.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "control/base/result.h"
#include "control/base/text.h"
#include "control/config/bad_flag.h"

namespace apilb {
namespace {

absl::Status UnknownAttribute(const std::string& name) {
  std::vector<std::string> names;
  ForEachAttribute([&names](const AttributeRule& rule) { names.push_back(FlagNameOf(rule)); });
  return absl::InvalidArgumentError(
      absl::StrCat("a backend has no ", Quoted(name), "; beside its address it can have ",
                   absl::StrJoin(names, ", "), ". A backup has priority 1"));
}

absl::Status SetAttribute(const std::string& name, const std::string& text,
                          BackendAttributes& attributes) {
  std::optional<absl::Status> status;
  ForEachAttribute(
      [&](const AttributeRule& rule, auto& value) {
        if (FlagNameOf(rule) != name) return;
        const absl::StatusOr<int64_t> number = ParseInteger(text, rule.least, rule.most);
        if (number.ok()) value = static_cast<int>(*number);
        status =
            number.ok()
                ? absl::OkStatus()
                : absl::InvalidArgumentError(absl::StrCat(name, ": ", number.status().message()));
      },
      attributes);
  return status ? *status : UnknownAttribute(name);
}

}  // namespace

std::string FlagNameOf(const AttributeRule& rule) {
  return absl::StrReplaceAll(rule.name, {{"_", "-"}});
}

absl::StatusOr<ConfiguredBackend> ParseConfiguredBackend(std::string_view text,
                                                         uint16_t default_port) {
  const std::vector<std::string> parts = absl::StrSplit(std::string(text), '+');
  ConfiguredBackend backend;
  APILB_ASSIGN_OR_RETURN(backend.spec, ParseBackendSpec(parts.front(), default_port));
  std::set<std::string> seen;
  for (auto part = parts.begin() + 1; part != parts.end(); ++part) {
    const std::pair<std::string, std::string> pair = absl::StrSplit(*part, absl::MaxSplits('=', 1));
    const std::string name = absl::StrReplaceAll(absl::AsciiStrToLower(pair.first), {{"_", "-"}});
    APILB_RETURN_IF_ERROR(SetAttribute(name, pair.second, backend.attributes));
    if (!seen.insert(name).second) {
      return absl::InvalidArgumentError(name + " is given twice for one backend; keep one of them");
    }
  }
  return backend;
}

absl::StatusOr<ConfiguredBackends> BackendsWithAttributes(const PoolOptions& options) {
  ConfiguredBackends backends;
  for (const std::string& text : options.backends) {
    const auto backend = ParseConfiguredBackend(text, options.backend_port);
    if (!backend.ok()) return BadFlag("backends", backend.status().message());
    if (backends.emplace(backend->spec, backend->attributes).first->second != backend->attributes) {
      return BadFlag("backends", backend->spec.ToString(),
                     " is listed twice, with different attributes; keep one of them");
    }
    if (backends.size() > kMaxBackends) {
      return BadFlag("backends", "at most ", kMaxBackends, " backends are allowed");
    }
  }
  return backends;
}

}  // namespace apilb
