#include "control/listen/control_socket.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <filesystem>
#include <thread>

#include "absl/strings/str_cat.h"
#include "control/base/files.h"
#include "control/base/result.h"
#include "control/base/text.h"

namespace apilb {
namespace {

Descriptor NewUnixSocket() {
  return Descriptor(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

sockaddr_un UnixAddress(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  return address;
}

// Of two processes that start together, one must not take the other's new socket for a stale one.
// Anyone may hold a lock on a directory for good, so the wait for it is short.
Descriptor LockFolderOf(const std::filesystem::path& path) {
  Descriptor folder(
      open(path.has_parent_path() ? path.parent_path().c_str() : ".", O_DIRECTORY | O_CLOEXEC));
  for (int tries = 0; tries < 50 && flock(folder.get(), LOCK_EX | LOCK_NB) != 0; ++tries) {
    if (errno != EWOULDBLOCK) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return folder;
}

absl::Status CannotCreateSocket(const std::string& path) {
  return absl::UnavailableError(absl::StrCat(
      ErrnoError("cannot create the control socket " + Printable(path)).message(),
      "; give --control-socket a path that this user can write, or an empty one to go without"));
}

absl::Status RemoveStaleSocket(const std::string& path) {
  struct stat file {};
  if (lstat(path.c_str(), &file) != 0) return absl::OkStatus();
  if (!S_ISSOCK(file.st_mode)) {
    return absl::AlreadyExistsError(absl::StrCat(
        Printable(path), " exists and is not a socket; give --control-socket another path"));
  }
  const Descriptor probe = NewUnixSocket();
  const sockaddr_un address = UnixAddress(path);
  if (connect(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 ||
      errno == EAGAIN) {
    return absl::AlreadyExistsError(
        absl::StrCat("the control socket ", Printable(path),
                     " is in use, probably by another apilb; stop that one, or give "
                     "--control-socket another path"));
  }
  if (errno != ECONNREFUSED || unlink(path.c_str()) != 0) return CannotCreateSocket(path);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Descriptor> ListenOnControlSocket(const std::string& path) {
  const sockaddr_un address = UnixAddress(path);
  if (path != address.sun_path) {
    errno = ENAMETOOLONG;
    return CannotCreateSocket(path);
  }
  if (const std::filesystem::path folder = std::filesystem::path(path).parent_path();
      !folder.empty()) {
    std::error_code error;
    std::filesystem::create_directories(folder, error);
    errno = error.value();
    if (error) return CannotCreateSocket(path);
  }
  const Descriptor lock = LockFolderOf(path);
  APILB_RETURN_IF_ERROR(RemoveStaleSocket(path));
  Descriptor listener = NewUnixSocket();
  // The file takes its mode from the socket, so it is never open to others, whatever the umask.
  if (!listener.valid() || fchmod(listener.get(), 0600) != 0 ||
      bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0) {
    return CannotCreateSocket(path);
  }
  return listener;
}

void RemoveControlSocket(const std::string& path) {
  const Descriptor lock = LockFolderOf(path);
  RemoveStaleSocket(path).IgnoreError();
}

}  // namespace apilb
