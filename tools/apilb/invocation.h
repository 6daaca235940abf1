// What apilb was asked to do, from its command line, config file and environment.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "control/options.h"

namespace apilb {

struct Invocation {
  enum class Action : uint8_t {
    kServe,
    kCheckConfig,
    kAddRoutes,
    kShareStateDirectory,
    kVersion,
    kHelp
  };

  Action action = Action::kServe;
  // The members below are not set for kShareStateDirectory, kVersion and kHelp.
  Options options;  // These have been validated.
  bool temporary = false;
  // Nobody turned the control socket off, but there is no folder that it could be made in.
  bool lacks_control_socket = false;
  // A command line that gives the same options without the config file or the environment.
  std::vector<std::string> arguments;

  std::string config_path;       // Empty without --config.
  bool config_is_blank = false;  // This and the next are copied from the Config of config_file.h.
  bool config_has_keys = false;
};

// Whether the credentials of pools other than the default one are loaded too, which can take
// seconds.
enum class PoolFiles : bool { kCheck, kSkip };

// Reads the command line, whose `arguments` lack the program's name, and the config file. It never
// exits, and may be called again to read the file anew. An error is one line with the cause and the
// remedy.
absl::StatusOr<Invocation> ReadInvocation(const std::vector<std::string>& arguments,
                                          PoolFiles pool_files = PoolFiles::kCheck);

// The folder that $STATE_DIRECTORY names, or an empty string.
std::string StateDirectory();

// What --help prints.
std::string Usage();

}  // namespace apilb
