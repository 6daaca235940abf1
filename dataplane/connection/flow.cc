#include "dataplane/connection/flow.h"

#include <algorithm>
#include <utility>

namespace apilb {
namespace {

constexpr uint8_t kBulkCredit = 4;

}  // namespace

void Flow::OnInput(Context& context, Ends ends, const Completion& done, std::optional<int> sent) {
  if (done.request == Request::kReadable) readable_ = true;
  if (EndsInput(done)) state_ = State::kFlushing;
  const std::string_view bytes = BytesOf(done);
  if (bytes.empty()) return;
  if (bytes.size() >= context.options.bulk_threshold) bulk_credit_ = kBulkCredit;
  Forward(context, ends.sink, bytes, sent);
}

void Flow::Advance(Context& context, Ends ends, bool resting) {
  auto [source, sink] = ends;
  if (holding() && !sink.awaiting_room() && !sink.failed()) Flush(context, sink);
  if (sink.failed()) {
    // The source is still read, or a peer that is blocked in a write would never get to read what
    // the other flow owes it.
    Discard(context);
    bulk_credit_ = 0;
  } else if (sink.awaiting_room()) {
    source.StopReceiving(context);
    return;
  }

  if (state_ != State::kOpen || readable_) return;
  if (resting) {
    source.StopReceiving(context);
  } else if (bulk_credit_ == 0) {
    source.Receive(context);
  } else {
    source.StopReceiving(context);
    source.AwaitBytes(context);
  }
}

void Flow::PassOnFin(Context& context, Ends ends) {
  if (!spent() || finished()) return;
  if (!ends.source.failed() && !ends.sink.failed()) context.kernel.SendFin(ends.sink.socket());
  state_ = State::kFinished;
}

void Flow::Forward(Context& context, Peer& sink, std::string_view bytes, std::optional<int> sent) {
  if (!sent && clear_to_send(sink)) sent = context.kernel.Send(sink.socket(), bytes);
  if (sent) bytes.remove_prefix(Sent(context, sink, *sent, bytes.size()));
  if (bytes.empty() || sink.failed()) return;
  if (!backlog_) backlog_ = std::make_unique<Backlog>();
  backlog_->bytes.append(bytes);
}

size_t Flow::MoveChunk(Context& context, Ends ends) {
  if (!readable_) return 0;
  readable_ = false;
  if (!clear_to_send(ends.sink)) return 0;
  pipe_ = context.pipes.Take(context.now);
  const int result = pipe_ != PipePool::kNone ? Splice(context, ends) : Copy(context, ends);
  const size_t count = ends.source.Check(result);
  if (count >= context.options.bulk_threshold / 2 && count > 0) {
    bulk_credit_ = kBulkCredit;
  } else if (count == 0 && result != -EAGAIN) {
    // A receive finds the end for certain. splice(2) also stops short at TCP's urgent mark.
    bulk_credit_ = 0;
  } else if (bulk_credit_ > 0) {
    --bulk_credit_;
  }
  return count;
}

std::optional<std::string_view> Flow::CopyWaiting(Context& context, Ends ends) {
  if (ends.source.receiving() || readable_) return std::string_view();
  if (!flowing(ends.sink)) return std::nullopt;
  const int result = Copy(context, ends);
  const size_t count = ends.source.Check(result);
  if (count == 0 && result != -EAGAIN) return std::nullopt;
  return std::string_view(context.scratch.get(), count);
}

int Flow::Splice(Context& context, Ends ends) {
  PipePool::Entry& entry = context.pipes[pipe_];
  const int result = context.kernel.FillPipe(ends.source.socket(), entry.pipe, context.chunk());
  if (result > 0) {
    entry.held = result;
    Flush(context, ends.sink);
  } else {
    Discard(context);
  }
  return result;
}

// Consumes only what the sink takes, so that a stalled sink costs no memory here.
int Flow::Copy(Context& context, Ends ends) {
  char* buffer = context.scratch.get();
  const int result = context.kernel.Peek(ends.source.socket(), {buffer, context.chunk()});
  if (result <= 0) return result;
  const std::string_view bytes(buffer, result);
  const size_t sent =
      Sent(context, ends.sink, context.kernel.Send(ends.sink.socket(), bytes), bytes.size());
  if (sent > 0) context.kernel.Skip(ends.source.socket(), sent);
  return result;
}

void Flow::Flush(Context& context, Peer& sink) {
  if (pipe_ != PipePool::kNone) {
    auto& [pipe, held] = context.pipes[pipe_];
    held -= Sent(context, sink, context.kernel.SendPipe(pipe, sink.socket(), held), held);
    if (held == 0) Discard(context);
  } else {
    const std::string_view rest = std::string_view(backlog_->bytes).substr(backlog_->sent);
    backlog_->sent += Sent(context, sink, context.kernel.Send(sink.socket(), rest), rest.size());
    if (backlog_->sent == backlog_->bytes.size()) Discard(context);
  }
}

// Takes the result of a write to the sink, and returns how many bytes went.
size_t Flow::Sent(Context& context, Peer& sink, int result, size_t offered) {
  const size_t sent = sink.Check(result);
  delivered_ += sent;
  if (sent < offered && !sink.failed()) sink.AwaitRoom(context);
  return sent;
}

void Flow::Discard(Context& context) {
  backlog_.reset();
  if (pipe_ != PipePool::kNone) context.pipes.Return(std::exchange(pipe_, PipePool::kNone));
}

FlowRecord Flow::Describe(Context& context, const Peer& source) {
  FlowRecord record{.delivered = delivered_,
                    .source_ended = state_ != State::kOpen,
                    .source_failed = source.failed(),
                    .fin_sent = finished()};
  if (pipe_ != PipePool::kNone) {
    auto& [pipe, held] = context.pipes[pipe_];
    record.unsent.resize(std::exchange(held, 0));
    context.kernel.ReadPipe(pipe, record.unsent);
  } else if (backlog_) {
    record.unsent = backlog_->bytes.substr(backlog_->sent);
  }
  Discard(context);
  return record;
}

void Flow::Restore(FlowRecord record) {
  delivered_ = record.delivered;
  if (!record.unsent.empty())
    backlog_ = std::make_unique<Backlog>(Backlog{std::move(record.unsent)});
  if (record.source_ended) state_ = record.fin_sent ? State::kFinished : State::kFlushing;
}

}  // namespace apilb
