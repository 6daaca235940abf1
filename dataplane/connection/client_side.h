#pragma once

#include <utility>

#include "dataplane/base/clock.h"
#include "dataplane/connection/client.h"
#include "dataplane/connection/peer.h"
#include "dataplane/shared/frontend.h"
#include "dataplane/shared/lease.h"
#include "dataplane/shared/shared_pool.h"

namespace apilb {

// The lease on a connection's place in its frontend and, once admitted, on its place in a pool. The
// two are held together because a pool counts its clients by frontend.
class Places {
 public:
  // Takes over the place in `pool`, if there is one, which has been counted already.
  explicit Places(Lease<Frontend> frontend, SharedPool* pool = nullptr)
      : frontend_(std::move(frontend)), pool_(pool) {}
  Places(const Places&) = delete;
  Places& operator=(const Places&) = delete;

  ~Places() {
    const int routing_index = frontend_->routing_index();
    frontend_.reset();
    if (pool_ != nullptr) pool_->Release(routing_index);
  }

  // Takes a place in `pool`. Returns false if the pool is at its limit.
  bool Enter(SharedPool& pool) {
    if (pool.Admit(frontend_->routing_index())) pool_ = &pool;
    return pool_ != nullptr;
  }

  Frontend& frontend() const { return *frontend_; }
  SharedPool* pool() const { return pool_; }  // Null until Enter has succeeded.

 private:
  Lease<Frontend> frontend_;
  SharedPool* pool_;
};

// The part of a connection that is the same in every phase. The Connection owns it and lends it to
// the current phase.
struct ClientSide {
  int socket() const { return peer.socket(); }
  Frontend& frontend() const { return places.frontend(); }
  SharedPool* pool() const { return places.pool(); }

  Peer peer;
  Places places;
  Client identity;
  Time accepted_at;
  Time active_at;  // When a byte last moved in either direction.
};

}  // namespace apilb
