#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "dataplane/base/clock.h"
#include "healthcheck/probe/channel.h"
#include "healthcheck/probe/transfers.h"

namespace apilb {

// A background thread that runs any number of jobs, such as a pool's probes, and drives their
// channels. It blocks every signal. The owners of the jobs share it through a shared_ptr. Any
// thread may call its methods, and none of them waits.
//
// Requests that are under way are served before new ones start, so an overload delays requests and
// does not make them time out. Jobs that are due take turns, and each must start only a few
// requests in its turn, so that a large job cannot hold up a small one. The time that jobs are
// given stands still while the thread is kept from running, so that a pause of apilb is not taken
// for a backend's silence.
class TransferThread {
 public:
  // Decides the order of jobs that are due. Under overload the three get at least five, two and one
  // of every eight turns, so none is starved.
  enum class Urgency : uint8_t { kHigh, kNormal, kLow };

  // Why a job is called.
  struct Call {
    Time now;
    // Whether it is the job's turn. If not, it should only attend to the `news`.
    bool has_turn = false;
    // The backends toward which a channel of the job has connected or finished a request.
    std::set<Address> news;
  };
  // When a job wants its next turn.
  struct Next {
    Time at;
    Urgency urgency = Urgency::kNormal;
  };
  using Job = std::function<Next(const Call&)>;
  using JobId = uint64_t;

  // Returns the thread that `common` points to. If there is none, this starts one and stores it
  // there. With a null `common`, the caller gets a thread of its own. `sources` goes to
  // Transfers::Create.
  static absl::StatusOr<std::shared_ptr<TransferThread>> Share(
      const char* name, std::vector<Address> sources, std::weak_ptr<TransferThread>* common);
  // Destroys the jobs, and so closes every descriptor.
  ~TransferThread();

  // Adds the job that `make` returns. The job is made and destroyed on the thread. With
  // `send_proxy`, its channels begin each connection with a PROXY header.
  JobId Add(bool send_proxy, std::function<Job(OpenHttpChannel)> make);
  // Removes a job, which may still run for a moment after this returns.
  void Remove(JobId job);
  // Makes the job due at once, and its next turn at least as urgent as this.
  void Wake(JobId job, Urgency urgency = Urgency::kLow);

  // The number of backends that are probed on this thread. The jobs keep it up to date.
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
    std::vector<std::pair<JobId, Urgency>> woken;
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
