// Whatever a backend answers, the reason is short and printable, and only a 200 is ready.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "dataplane/base/invariant.h"
#include "healthcheck/probe/verdict.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using Kind = apilb::Verdict::Kind;
  const std::string_view body(reinterpret_cast<const char*>(data), size);
  const auto has_line = [&](const std::string& start) {
    return body.starts_with(start) || body.find("\n" + start) != std::string_view::npos;
  };
  for (const int status : {200, 401, 500, 503}) {
    const apilb::Verdict verdict = apilb::JudgeAnswer(status, body);
    APILB_INVARIANT((verdict.kind == Kind::kReady) == (status == 200));
    APILB_INVARIANT((verdict.kind == Kind::kStopping) ==
                    (status == 500 && has_line("[-]shutdown")));
    APILB_INVARIANT(verdict.etcd_failed == (status >= 500 && has_line("[-]etcd")));
    APILB_INVARIANT(verdict.reason.size() <= apilb::kMaxReasonSize);
    APILB_INVARIANT(std::all_of(verdict.reason.begin(), verdict.reason.end(),
                                [](char c) { return c >= ' ' && c <= '~'; }));
  }
  return 0;
}
