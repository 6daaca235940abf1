#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "dataplane/connection/context.h"
#include "dataplane/connection/peer.h"
#include "dataplane/shared/connection_record.h"

namespace apilb {

// One direction of a connection: it moves a source's bytes, and then its FIN, to a sink. Both peers
// belong to the connection. A Relay owns two flows.
//
// Small messages arrive in the kernel seam's shared buffers and are sent on at once. When much
// arrives together, the flow takes the bulk path: it waits until the source is readable and splices
// a chunk, or copies one if no pipe is free. A few small reads bring it back.
//
// What the sink does not take is held, and the source is not read until that has gone out.
// Invariant: the flow reads on one path at a time, and sends held bytes before any others, so bytes
// cannot be reordered. An idle flow holds no buffer and no pipe.
class Flow {
 public:
  struct Ends {
    Peer& source;
    Peer& sink;
  };

  // Whether bytes that arrive now may go straight to the sink.
  bool clear_to_send(const Peer& sink) const { return !holding() && !sink.failed(); }
  // Takes a completion of the source's input request. If the flow was clear to send and the
  // caller has sent its bytes, `sent` is the result of that.
  void OnInput(Context& context, Ends ends, const Completion& done, std::optional<int> sent);
  // Reads once on the bulk path, after a kReadable completion. Returns how many bytes it read.
  size_t MoveChunk(Context& context, Ends ends);
  // Sends the held bytes if the sink has room, and submits the kernel requests that the flow needs
  // next. While `resting` (see Gathering), the source is not read.
  void Advance(Context& context, Ends ends, bool resting);
  // For the end of a rest: makes the next MoveChunk read the source without waiting for a
  // kReadable.
  void ExpectChunk(const Peer& source) { readable_ = !source.has_input_request(); }
  // For the end of a rest: copies the bytes that wait in the source to the sink, and returns them.
  // Returns nothing if the flow cannot tell what waits.
  std::optional<std::string_view> CopyWaiting(Context& context, Ends ends);
  // If the flow is spent, sends the FIN to the sink, which finishes the flow.
  void PassOnFin(Context& context, Ends ends);

  // At most the FIN is left to send.
  bool spent() const { return state_ != State::kOpen && !holding(); }
  // The source has no more, and the sink has taken all that it ever will.
  bool finished() const { return state_ == State::kFinished; }
  // The source may send more, and the sink has taken everything so far.
  bool flowing(const Peer& sink) const {
    return state_ == State::kOpen && clear_to_send(sink) && !sink.awaiting_room();
  }
  // The flow is on the small-message path, and Advance would do nothing.
  bool steady(const Peer& source, const Peer& sink) const {
    return flowing(sink) && bulk_credit_ == 0 && source.receiving_on();
  }
  bool expects_chunk() const { return readable_; }
  uint64_t delivered() const { return delivered_; }

  // Gives back the pipe and forgets what is held.
  void Discard(Context& context);
  // Moves the held bytes into a record for a handover, and gives back the pipe.
  FlowRecord Describe(Context& context, const Peer& source);
  void Restore(FlowRecord record);

 private:
  enum class State : uint8_t {
    kOpen,      // More can still come.
    kFlushing,  // Nothing more comes, but what was read may not all be sent yet.
    kFinished,  // All is sent, and so is the FIN unless a peer has failed.
  };

  struct Backlog {
    std::string bytes;
    size_t sent = 0;
  };

  void Forward(Context& context, Peer& sink, std::string_view bytes, std::optional<int> sent);
  int Splice(Context& context, Ends ends);
  int Copy(Context& context, Ends ends);
  void Flush(Context& context, Peer& sink);
  size_t Sent(Context& context, Peer& sink, int result, size_t offered);

  bool holding() const { return backlog_ != nullptr || pipe_ != PipePool::kNone; }

  std::unique_ptr<Backlog> backlog_;
  uint64_t delivered_ = 0;
  bool readable_ = false;
  PipePool::Id pipe_ = PipePool::kNone;
  State state_ = State::kOpen;
  // How many more small reads make the flow leave the bulk path. 0 while it is not on that path.
  uint8_t bulk_credit_ = 0;
};

}  // namespace apilb
