#include "dataplane/shared/connection_record.h"

namespace apilb {

void HoldBackends(const std::vector<ConnectionRecord>& records) {
  for (const ConnectionRecord& record : records) {
    if (record.pool != nullptr) record.pool->Hold(record.frontend->routing_index());
    if (record.pool != nullptr && record.backend == nullptr) ++record.pool->silent();
    if (record.backend != nullptr) record.backend->Hold();
    for (const AttemptRecord& attempt : record.attempts) attempt.backend->Hold();
  }
}

}  // namespace apilb
