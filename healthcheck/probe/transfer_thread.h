#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "dataplane/base/clock.h"
#include "healthcheck/probe/channel.h"
#include "healthcheck/probe/transfers.h"

namespace apilb {

// A thread that blocks every signal, and runs any number of jobs and their channels. Any thread may
// call it, and no call waits.
//
// What is under way comes before what is yet to begin, so more work than the thread can do makes
// requests start late, and not time out. Its clock stands still while it is kept from running, so
// that a pause of apilb is not taken for a backend's silence.
class TransferThread {
 public:
  // When a job is to be called again at the latest.
  struct Next {
    Time at;
    bool can_wait = false;  // For the others that are due.
  };
  // Does what is due. It is also called when one of its channels connects or ends a request.
  using Job = std::function<Next(Time now)>;
  using JobId = uint64_t;

  // Gives the `common` thread, and starts that if it has ended. With none, it starts one for the
  // caller alone. See Transfers for `sources`.
  static absl::StatusOr<std::shared_ptr<TransferThread>> Share(
      const char* name, std::vector<Address> sources, std::weak_ptr<TransferThread>* common);
  // Destroys the jobs, and so closes every descriptor.
  ~TransferThread();

  // `make` runs on the thread, which also destroys the job. See CurlChannel for `send_proxy`.
  JobId Add(bool send_proxy, std::function<Job(OpenHttpChannel)> make);
  // The job may still run for a moment.
  void Remove(JobId job);
  // Makes it due.
  void Wake(JobId job);

  // How many backends its jobs probe. They keep the count.
  std::atomic<int64_t>& backends() { return backends_; }

 private:
  class Agenda;

  struct NewJob {
    JobId id;
    bool send_proxy;
    std::function<Job(OpenHttpChannel)> make;
  };
  struct Requests {
    std::vector<NewJob> added;
    std::vector<JobId> removed;
    std::vector<JobId> woken;
  };

  explicit TransferThread(std::unique_ptr<Transfers> transfers)
      : transfers_(std::move(transfers)) {}
  void Run();

  const std::unique_ptr<Transfers> transfers_;
  std::atomic<bool> stopping_ = false;
  std::atomic<int64_t> backends_ = 0;
  std::mutex mutex_;  // Guards the next two.
  JobId next_id_ = 0;
  Requests requests_;
  std::thread thread_;
};

}  // namespace apilb
