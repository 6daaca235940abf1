// Finds a CA that a kubeconfig has where it does not count. Without a CA every certificate passes,
// so such a slip would otherwise never show.
#pragma once

#include <span>

#include "control/base/yaml_tree.h"

namespace apilb {

// For a kubeconfig whose current `cluster` mapping gives no CA. `entries` are the items of
// `contexts`, `clusters` and `users` that are in use; other items may have CAs of their own.
// Throws a YamlError that quotes nothing of the file.
void RefuseStrayCa(const YamlNode& root, const YamlNode& cluster,
                   std::span<const YamlNode* const> entries);

}  // namespace apilb
