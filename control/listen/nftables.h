#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "control/listen/netlink_request.h"

namespace apilb {

// Changes to one nftables table, which the kernel applies whole or not at all. The numbers that it
// takes are the kernel's, from linux/netfilter/nf_tables.h. All expressions use the first register.
class NftablesBatch {
 public:
  // `family` is AF_INET or AF_INET6.
  NftablesBatch(int family, std::string table);

  void AddTable();  // It is no error if the table exists.
  void DeleteTable();
  void AddFilterChain(const std::string& chain, uint32_t hook, int32_t priority);
  void EmptyChain(const std::string& chain);
  // Adds a set of one port, which rules fill in and which forgets the port after `milliseconds`.
  void AddTimedPortSet(const std::string& set, uint64_t milliseconds);
  // `put_expressions` calls the methods below.
  void AddRule(const std::string& chain, const std::function<void()>& put_expressions);

  // `put_data` calls PutNumber and PutText.
  void PutExpression(const char* name, const std::function<void()>& put_data);
  void PutNumber(uint16_t attribute, uint32_t value);
  void PutText(uint16_t attribute, const std::string& text) { request_.PutText(attribute, text); }
  // The rule goes on only if the register holds `bytes`.
  void MatchRegister(std::span<const uint8_t> bytes);
  // The rule goes on only if the packet has `bytes` at `offset` in the header `base`. They stay in
  // the register.
  void MatchPacket(uint32_t base, uint32_t offset, std::span<const uint8_t> bytes);
  // The rule goes on only if the bits of `mask` are `value` in the byte at `offset`.
  void MatchBits(uint32_t base, uint32_t offset, uint8_t mask, uint8_t value);
  void PutVerdict(uint32_t verdict);

  // Returns 0 or an errno. It waits for any other program's change to nftables to end.
  int Commit();

 private:
  void AddMessage(int type, uint16_t flags);
  void LoadPacket(uint32_t base, uint32_t offset, uint32_t length);

  uint8_t family_;
  std::string table_;
  NetlinkRequest request_;
};

}  // namespace apilb
