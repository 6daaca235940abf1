// Passes errors up.
#pragma once

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#define APILB_RETURN_IF_ERROR(expression)                             \
  do {                                                                \
    if (absl::Status error = (expression); !error.ok()) return error; \
  } while (false)

// `target` is a variable or a declaration, which parentheses would break.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define APILB_ASSIGN_OR_RETURN(target, expression) \
  APILB_ASSIGN_THROUGH(APILB_JOIN(result_, __LINE__), target, expression)
#define APILB_ASSIGN_THROUGH(result, target, expression) \
  auto result = (expression);                            \
  if (!result.ok()) return result.status();              \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)
#define APILB_JOIN(left, right) APILB_JOIN_EXPANDED(left, right)
#define APILB_JOIN_EXPANDED(left, right) left##right
