#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "dataplane/shared/evidence.h"

namespace apilb {

// A short hash of the name that a client asks for, which a connection can afford to keep.
using NameTag = uint16_t;
NameTag TagOfName(std::string_view server_name);

// Carries a sample of the names that a pool's clients ask for from the workers to the control
// thread. Between two calls of Take it accepts at most 64 samples, and each name only once from
// each address. Every other client costs it one atomic load. Thread-safe and lock-free.
class NameSamples {
 public:
  struct Sample {
    NameTag tag = 0;
    // The server name, or else the address that the client dialled. An empty name reports that a
    // client with this tag went on to make a request.
    std::string name;
  };

  NameSamples() = default;
  NameSamples(const NameSamples&) = delete;
  NameSamples& operator=(const NameSamples&) = delete;
  ~NameSamples() { Take(); }

  void NoteAsked(NameTag tag, ClientSet client, const std::string& name) {
    if (Wants(tag, client)) Add({tag, name});
  }
  void NoteServed(NameTag tag) {
    if (Wants(tag, 0)) Add({tag});
  }
  std::vector<Sample> Take();

 private:
  struct Node {
    Sample sample;
    Node* next;
  };

  bool Wants(NameTag tag, ClientSet client);
  void Add(Sample sample);

  std::atomic<uint64_t> taken_ = 0;  // One bit for each sample since the last Take, by its hash.
  // Changes the hash at each Take, so that a frequent client cannot always hide a rare one.
  std::atomic<uint64_t> salt_ = 0;
  std::atomic<Node*> head_ = nullptr;
};

}  // namespace apilb
