#pragma once

#include <pthread.h>

#include <csignal>
#include <string>
#include <system_error>
#include <thread>
#include <utility>

#include "absl/status/statusor.h"

namespace apilb {

// Runs `body` on a new thread that blocks every signal, so it takes none that is meant for the
// program around it, and a closed socket is an error and not a SIGPIPE. `name` shows in ps and top,
// and has at most 15 characters.
template <typename Body>
absl::StatusOr<std::thread> StartThread(const char* name, Body body) {
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  absl::StatusOr<std::thread> thread;
  try {
    thread = std::thread([name, body = std::move(body)]() mutable {
      pthread_setname_np(pthread_self(), name);
      body();
    });
  } catch (const std::system_error& error) {
    thread = absl::ResourceExhaustedError(std::string("cannot start a thread: ") + error.what());
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return thread;
}

}  // namespace apilb
