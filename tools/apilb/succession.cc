#include "tools/apilb/succession.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "control/base/files.h"
#include "control/base/result.h"

namespace apilb {
namespace {

constexpr const char* kSuccessionVariable = "APILB_HANDOVER";
constexpr const char* kFailureVariable = "APILB_HANDOVER_FAILURE";
constexpr auto kStepNames = std::to_array<const char*>({"rehearse", "adopt", "return"});

std::string TakeVariable(const char* name) {
  const char* value = std::getenv(name);
  std::string copy = value != nullptr ? value : "";
  unsetenv(name);
  return copy;
}

std::vector<char*> PointersTo(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  std::ranges::transform(strings, pointers.begin(), [](std::string& text) { return text.data(); });
  return pointers;
}

}  // namespace

absl::StatusOr<std::optional<Succession>> TakeSuccession() {
  const std::string text = TakeVariable(kSuccessionVariable);
  Succession succession{.failure = TakeVariable(kFailureVariable)};
  if (text.empty()) return std::nullopt;
  const std::vector<std::string> words = absl::StrSplit(text, absl::MaxSplits(' ', 4));
  const auto* step = std::ranges::find(kStepNames, words[0]);
  if (words.size() != 5 || step == kStepNames.end() ||
      !absl::SimpleAtoi(words[1], &succession.handover) ||
      !absl::SimpleAtoi(words[2], &succession.old_binary) ||
      !absl::SimpleAtoi(words[3], &succession.new_binary)) {
    return absl::InvalidArgumentError(
        absl::StrCat(kSuccessionVariable, " is for apilb's own use at a reload; unset it"));
  }
  succession.step = static_cast<Succession::Step>(step - kStepNames.begin());
  succession.path = words[4];
  return succession;
}

ExecArguments::ExecArguments(std::vector<std::string> argv, const Succession& succession)
    : argv_(std::move(argv)) {
  for (char** variable = environ; *variable != nullptr; ++variable)
    environment_.emplace_back(*variable);
  environment_.push_back(absl::StrCat(kSuccessionVariable, "=",
                                      kStepNames[static_cast<size_t>(succession.step)], " ",
                                      succession.handover, " ", succession.old_binary, " ",
                                      succession.new_binary, " ", succession.path));
  environment_.push_back(absl::StrCat(kFailureVariable, "=", succession.failure));
  argv_pointers_ = PointersTo(argv_);
  environment_pointers_ = PointersTo(environment_);
}

absl::StatusOr<Descriptor> WriteHandover(const Handover& handover) {
  const std::string bytes = EncodeHandover(handover);
  Descriptor file(memfd_create("apilb-handover", MFD_CLOEXEC));
  if (!file.valid() || !WriteWhole(file.get(), bytes)) {
    return ErrnoError("cannot write the handover");
  }
  return file;
}

absl::StatusOr<Handover> ReadHandover(int file) {
  APILB_ASSIGN_OR_RETURN(const std::string bytes, ReadFromStart(file, SIZE_MAX));
  return DecodeHandover(bytes);
}

void SetInherited(std::span<const int> descriptors, bool inherited) {
  for (const int descriptor : descriptors) fcntl(descriptor, F_SETFD, inherited ? 0 : FD_CLOEXEC);
}

}  // namespace apilb
