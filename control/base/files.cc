#include "control/base/files.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace apilb {

absl::Status ErrnoError(std::string_view what) {
  const int error = errno;
  return absl::UnavailableError(std::string(what) + ": " + std::generic_category().message(error));
}

absl::StatusOr<std::string> ReadFromStart(int fd, size_t most) {
  struct stat file {};
  if (fstat(fd, &file) != 0) return ErrnoError("cannot read it");
  std::string bytes(std::min<size_t>(file.st_size, most), '\0');
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count = TEMP_FAILURE_RETRY(pread(fd, &bytes[done], bytes.size() - done, done));
    if (count < 0) return ErrnoError("cannot read it");
    if (count == 0) bytes.resize(done);
    done += count;
  }
  return bytes;
}

bool WriteWhole(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(fd, bytes.data(), bytes.size()));
    if (count < 0) return false;
    bytes.remove_prefix(count);
  }
  return true;
}

}  // namespace apilb
