#include "control/runtime/own_certificates.h"

#include <string>
#include <vector>

#include "absl/time/clock.h"
#include "control/base/warnings.h"
#include "control/config/pool_settings.h"
#include "control/runtime/report.h"

namespace apilb {
namespace {

std::vector<CredentialRow> OwnCertificates(const Parts& parts, const ReadScope& scope) {
  std::vector<CredentialRow> rows;
  for (const auto& [name, pool] : parts.pools->all()) {
    if (!scope.pool.empty() && name != scope.pool) continue;
    for (const CredentialExpiry& expiry : pool->expiries()) {
      rows.push_back({"probes", ShownPoolName(name), expiry});
    }
  }
  if (parts.services) {
    for (const CredentialExpiry& expiry : parts.services->expiries()) {
      rows.push_back({"services", "", expiry});
    }
  }
  return rows;
}

}  // namespace

void ReadOwnCertificates(const Parts& parts, const ReadScope& scope, Readings& readings) {
  readings.credentials = OwnCertificates(parts, scope);
  Warnings warnings;
  for (const auto& [use, pool, expiry] : readings.credentials) {
    const std::string warning = expiry.WarningOn(absl::Now(), use);
    if (warning.empty()) continue;
    warnings.Add(WarningKind::kCredentialsExpiring, warning);
    warnings.all.back().pool = pool;
  }
  std::vector<Warning>& all = readings.process.warnings;
  all.insert(all.end(), warnings.all.begin(), warnings.all.end());
}

}  // namespace apilb
