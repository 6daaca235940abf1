#pragma once

#include <unistd.h>

#include <utility>

namespace apilb {

// Owns a file descriptor, or nothing.
class Descriptor {
 public:
  Descriptor() = default;
  // A negative `fd`, as a failed system call returns, makes an empty Descriptor.
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(other.Release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    Descriptor old(std::exchange(fd_, other.Release()));
    return *this;
  }
  ~Descriptor() {
    if (valid()) close(fd_);
  }

  bool valid() const { return fd_ >= 0; }
  int get() const { return fd_; }
  // Gives up ownership without closing.
  int Release() { return std::exchange(fd_, -1); }

 private:
  int fd_ = -1;
};

}  // namespace apilb
