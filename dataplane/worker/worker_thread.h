#pragma once

#include <semaphore.h>

#include <atomic>
#include <functional>
#include <memory>
#include <thread>

#include "absl/status/status.h"
#include "dataplane/base/engine.h"
#include "dataplane/connection/crew.h"
#include "dataplane/worker/worker.h"

namespace apilb {

// Runs a Worker on a thread of its own, and lets one other thread give it a job at a time. The
// worker takes no lock for that.
class WorkerThread {
 public:
  // Runs on the worker's thread after each turn, until it returns true.
  using Job = std::function<bool(Worker&)>;

  // `engine` is not kAuto. Returns once the thread has tried to open it.
  WorkerThread(Crew& crew, int index, Engine engine);
  WorkerThread(const WorkerThread&) = delete;
  WorkerThread& operator=(const WorkerThread&) = delete;
  ~WorkerThread();

  // If this is an error the thread has ended, and takes no job.
  const absl::Status& status() const { return status_; }
  const FastPaths& fast_paths() const { return fast_paths_; }

  // Await must follow before the next Begin.
  void Begin(Job job);
  void Await();
  void Run(Job job);

 private:
  void Main(Crew& crew, int index, Engine engine);

  absl::Status status_;
  FastPaths fast_paths_;
  Kernel* kernel_ = nullptr;
  Job job_;
  std::atomic<bool> has_job_ = false;
  bool stopping_ = false;  // Set by a job.
  sem_t finished_;
  sem_t dismissed_;
  std::thread thread_;
};

}  // namespace apilb
