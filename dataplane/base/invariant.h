// APILB_INVARIANT aborts when apilb's own logic is broken. No peer or input may be able to reach
// one.
#pragma once

#include <cstdio>
#include <cstdlib>

namespace apilb {

[[noreturn]] inline void BrokenInvariant(const char* condition, const char* file, int line) {
  std::fprintf(stderr, "apilb: broken invariant at %s:%d: %s\n", file, line, condition);
  std::abort();
}

}  // namespace apilb

#define APILB_INVARIANT(condition) \
  ((condition) ? void() : ::apilb::BrokenInvariant(#condition, __FILE__, __LINE__))
