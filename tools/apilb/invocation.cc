#include "tools/apilb/invocation.h"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "control/base/result.h"
#include "control/base/text.h"
#include "control/config/bad_flag.h"
#include "control/config/client_rules.h"
#include "control/config/config_file.h"
#include "control/config/pool_settings.h"
#include "control/config/settings.h"
#include "control/credentials/credential_watch.h"
#include "control/listen/own_frontend.h"
#include "control/services/service_account.h"
#include "tools/cli/command_line.h"

namespace apilb {
namespace {

// The flags of Options, and those that only a command line has.
std::vector<Flag> ProgramFlags() {
  std::vector<Flag> flags(Flags().begin(), Flags().end());
  flags.push_back({"config", "FILE",
                   "Read flags from a YAML file whose keys are their names. The command line wins.",
                   Flag::Kind::kValue});
  flags.push_back({"temporary", "",
                   "Stop when another apilb of this user, or of root, starts on the same address.",
                   Flag::Kind::kSwitch});
  flags.push_back({"check-config", "", "Check the flags and the files that they name, and exit.",
                   Flag::Kind::kSwitch});
  flags.push_back({"add-routes", "",
                   "Add the routes that --transparent needs, and exit. Needs root.",
                   Flag::Kind::kSwitch});
  flags.push_back(
      {"share-state-directory", "",
       "Let the group of $STATE_DIRECTORY write to it, and exit. For an init container.",
       Flag::Kind::kSwitch});
  flags.push_back({"version", "", "Print the version and exit.", Flag::Kind::kSwitch});
  flags.push_back({"help", "", "Print this help and exit.", Flag::Kind::kSwitch});
  return flags;
}

std::string DefaultStateFile() {
  const std::string directory = StateDirectory();
  return directory.empty() ? "" : directory + "/state.json";
}

// Whether this process could make the file, and the folders above it that are missing.
bool CanMake(const std::filesystem::path& file) {
  const std::filesystem::path folder = file.has_parent_path() ? file.parent_path() : ".";
  if (access(folder.c_str(), W_OK | X_OK) == 0) return true;
  return errno == ENOENT && folder != file && CanMake(folder);
}

// Returns where the control socket goes if no flag says. In a container, /run is read-only or
// belongs to root, so the socket goes in the state directory, which the host shares. If apilb
// cannot write there either, it runs without a socket, since the node still needs its balancer.
std::string DefaultControlSocket() {
  const std::string directory = StateDirectory();
  if (directory.empty() || CanMake(kDefaultControlSocket)) return kDefaultControlSocket;
  const std::string beside_state = directory + "/control.sock";
  return CanMake(beside_state) ? beside_state : "";
}

absl::Status CheckFiles(const Options& options, bool of_pools, LateFiles late_files) {
  const std::string ca_flag =
      options.discover_peers ? "--discover-peers" : CaFlag(options.discover, options.fleet);
  APILB_RETURN_IF_ERROR(LoadCredentials(options.check, ca_flag, late_files).status());
  if (of_pools) APILB_RETURN_IF_ERROR(CheckAccessToServices(options, late_files));
  for (const PoolOptions& pool : options.pools) {
    if (!of_pools) break;
    APILB_RETURN_IF_ERROR(
        InPool(pool.name, LoadCredentials(pool.check, CaFlag(pool.discover), late_files).status()));
  }
  return absl::OkStatus();
}

absl::StatusOr<Invocation> ReadSettings(const CommandLine& line, PoolFiles pool_files) {
  const auto named = line.flags.find("config");
  const std::string path = named == line.flags.end() ? "" : named->second;
  const absl::StatusOr<Config> config = path.empty() ? Config{} : ReadConfig(path);
  if (!config.ok()) return config.status();

  // Inserting keeps a value that is there already, so the strongest source goes first.
  Settings settings = line.flags;
  std::erase_if(settings, [](const auto& setting) { return FindFlag(setting.first) == nullptr; });
  settings.insert(config->settings.begin(), config->settings.end());
  settings.emplace("state-file", DefaultStateFile());
  std::string socket = DefaultControlSocket();
  if (line.is_on("temporary") && !socket.empty()) socket += kTemporarySocketSuffix;
  const bool default_socket = settings.emplace("control-socket", socket).second;

  APILB_ASSIGN_OR_RETURN(std::vector<PoolOptions> pools, PoolsOf(*config));
  absl::StatusOr<Options> options = FromSettings(settings, std::move(pools));
  absl::Status status = options.status();
  if (status.ok()) status = RefuseOwnFrontend(*options);
  if (status.ok() && line.is_on("temporary") && options->shutdown_delay > Duration::zero()) {
    status = BadFlag("shutdown-delay", "must be 0 with --temporary, or the port is not given up");
  }
  if (status.ok() && line.is_on("temporary") && !options->virtual_ip.empty()) {
    status = BadFlag("virtual-ip", "it cannot be passed on as --temporary would; leave one out");
  }
  if (status.ok() && !line.is_on("add-routes")) {
    status =
        CheckFiles(*options, pool_files == PoolFiles::kCheck,
                   line.is_on("check-config") ? LateFiles::kMayBeAbsent : LateFiles::kMayBeFaulty);
  }
  if (!status.ok()) return Locate(status, path, *config, line.flags);
  const bool lacks_control_socket = default_socket && options->control_socket.empty();
  return Invocation{.options = *std::move(options),
                    .temporary = line.is_on("temporary"),
                    .lacks_control_socket = lacks_control_socket,
                    .config_path = path,
                    .config_is_blank = config->is_blank,
                    .config_has_keys = config->has_keys()};
}

}  // namespace

absl::StatusOr<Invocation> ReadInvocation(const std::vector<std::string>& arguments,
                                          PoolFiles pool_files) {
  using Action = Invocation::Action;
  const absl::StatusOr<CommandLine> line = ParseCommandLine(arguments, ProgramFlags());
  if (!line.ok()) return line.status();
  if (line->is_on("help")) return Invocation{.action = Action::kHelp};
  if (line->is_on("version")) return Invocation{.action = Action::kVersion};
  if (!line->operands.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("unexpected argument ", Quoted(line->operands.front()),
                     "; write --flag=value, and join a list with commas and no spaces"));
  }
  if (line->is_on("share-state-directory"))
    return Invocation{.action = Action::kShareStateDirectory};

  if (const auto allow = line->flags.find("allow"); allow != line->flags.end()) {
    const absl::Status status = CheckAllowIsNotEmpty(allow->second);
    if (!status.ok()) return BadFlag("allow", status.message());
  }

  APILB_ASSIGN_OR_RETURN(Invocation invocation, ReadSettings(*line, pool_files));
  invocation.action = line->is_on("check-config") ? Action::kCheckConfig
                      : line->is_on("add-routes") ? Action::kAddRoutes
                                                  : Action::kServe;
  if (invocation.temporary) invocation.arguments.emplace_back("--temporary");
  for (const auto& [name, value] : ToSettings(invocation.options)) {
    if (name == "allow" && value.empty()) continue;
    invocation.arguments.push_back(absl::StrCat("--", name, "=", value));
  }
  return invocation;
}

// systemd sets the variable to a colon-separated list.
std::string StateDirectory() {
  const char* variable = std::getenv("STATE_DIRECTORY");
  const std::string directories = variable == nullptr ? "" : variable;
  return directories.substr(0, directories.find(':'));
}

std::string Usage() {
  std::string usage =
      "Usage: apilb [FLAG...]\n\n"
      "Balances TCP connections over Kubernetes API servers. For example:\n\n"
      "  apilb --listen=:443 --backends=cp-1,cp-2,cp-3\n\n"
      "Flags:\n";
  const Options defaults;
  for (const Flag& flag : ProgramFlags()) {
    usage += Describe(flag, flag.write ? flag.write(defaults) : "");
  }
  return usage +
         "\nA duration is 0, or has units: 500ms, 10s, 1h30m.\n"
         "Use apilbctl to inspect and change a running apilb.\n";
}

}  // namespace apilb
