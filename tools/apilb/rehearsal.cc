#include "tools/apilb/rehearsal.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <csignal>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "control/base/files.h"
#include "control/base/result.h"
#include "control/base/text.h"

namespace apilb {
namespace {

constexpr std::chrono::seconds kRehearsalPatience(20);
constexpr size_t kMaxRehearsalOutput = 16 << 10;
constexpr size_t kMaxQuotedOutput = 600;

// Unlike fork, posix_spawn does not copy this process's page tables, so the workers are not
// delayed.
absl::StatusOr<pid_t> SpawnRehearsal(const ExecArguments& exec, const Succession& succession,
                                     std::vector<int> inherited, int output) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  inherited.insert(inherited.end(), {succession.handover, succession.new_binary});
  for (const int fd : inherited) posix_spawn_file_actions_adddup2(&actions, fd, fd);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
  pid_t child = 0;
  errno = posix_spawn(&child, absl::StrCat("/proc/self/fd/", succession.new_binary).c_str(),
                      &actions, nullptr, exec.argv(), exec.environment());
  absl::StatusOr<pid_t> result = child;
  if (errno != 0) result = ErrnoError("cannot run " + Printable(succession.path));
  posix_spawn_file_actions_destroy(&actions);
  return result;
}

absl::StatusOr<std::string> ReadRehearsal(int pipe, const std::function<absl::Status()>& proceed) {
  std::string output;
  for (const Time give_up = Clock::now() + kRehearsalPatience; Clock::now() < give_up;) {
    APILB_RETURN_IF_ERROR(proceed());
    if (pollfd readable{pipe, POLLIN, 0}; poll(&readable, 1, 100) <= 0) continue;
    std::array<char, 4096> buffer{};
    const ssize_t count = read(pipe, buffer.data(), buffer.size());
    if (count <= 0 || output.size() > kMaxRehearsalOutput) return output;
    output.append(buffer.data(), count);
  }
  return absl::DeadlineExceededError(absl::StrCat("the new binary did not finish its rehearsal in ",
                                                  kRehearsalPatience.count(), " s"));
}

absl::Status JudgeRehearsal(const std::string& path, const std::string& output, int status) {
  if (status == 0 && output.ends_with(kRehearsalPassed)) return absl::OkStatus();
  absl::string_view said = absl::StripAsciiWhitespace(output).substr(0, kMaxQuotedOutput);
  if (WIFEXITED(status) && status != 0 && absl::ConsumePrefix(&said, "apilb: ")) {
    return absl::FailedPreconditionError(Printable(std::string(said)));
  }
  return absl::FailedPreconditionError(
      absl::StrCat(Printable(path), " is damaged, or is not an apilb that can take over: it ",
                   WIFSIGNALED(status) ? absl::StrCat("died of signal ", WTERMSIG(status))
                                       : absl::StrCat("exited with status ", WEXITSTATUS(status)),
                   said.empty() ? "" : " and said: ", Printable(std::string(said))));
}

}  // namespace

absl::Status Rehearse(const std::vector<std::string>& argv, Succession succession,
                      const Handover& handover, const std::function<absl::Status()>& proceed) {
  APILB_ASSIGN_OR_RETURN(const Descriptor file, WriteHandover(handover));
  succession.step = Succession::Step::kRehearse;
  succession.handover = file.get();
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return ErrnoError("cannot start the rehearsal");
  const Descriptor from_child(ends[0]);
  APILB_ASSIGN_OR_RETURN(const pid_t child,
                         SpawnRehearsal(ExecArguments(argv, succession), succession,
                                        SocketsOf(handover), Descriptor(ends[1]).get()));
  const absl::StatusOr<std::string> output = ReadRehearsal(from_child.get(), proceed);
  // A child that has closed its output by exiting keeps its status.
  kill(child, SIGKILL);
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
  return output.ok() ? JudgeRehearsal(succession.path, *output, status) : output.status();
}

}  // namespace apilb
