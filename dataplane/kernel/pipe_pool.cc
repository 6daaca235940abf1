#include "dataplane/kernel/pipe_pool.h"

namespace apilb {
namespace {

constexpr Duration kPipeRetry = std::chrono::seconds(1);
constexpr Duration kPipeKeep = std::chrono::seconds(2);

}  // namespace

PipePool::PipePool(Kernel& kernel, uint32_t limit, size_t capacity)
    : kernel_(kernel), capacity_(capacity), entries_(limit) {
  free_.reserve(limit);
  for (uint32_t id = 0; id < limit; ++id) unopened_.push_back(static_cast<Id>(id));
}

PipePool::~PipePool() { Trim(kNever); }

PipePool::Id PipePool::Take(Time now) {
  taken_at_ = now;
  if (!free_.empty()) {
    const Id id = free_.back();
    free_.pop_back();
    return id;
  }
  if (unopened_.empty() || now < retry_at_) return kNone;
  const std::optional<Pipe> pipe = kernel_.OpenPipe(capacity_);
  if (!pipe) {
    retry_at_ = now + kPipeRetry;
    return kNone;
  }
  const Id id = unopened_.back();
  unopened_.pop_back();
  entries_[id] = {.pipe = *pipe};
  return id;
}

void PipePool::Return(Id id) {
  if (entries_[id].held == 0) {
    free_.push_back(id);
  } else {
    Close(id);
  }
}

void PipePool::Trim(Time now) {
  if (now < taken_at_ + kPipeKeep) return;
  for (const Id id : free_) Close(id);
  free_.clear();
}

void PipePool::Close(Id id) {
  kernel_.ClosePipe(entries_[id].pipe);
  unopened_.push_back(id);
}

}  // namespace apilb
