#include "control/virtual_ip/port_steering.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "control/base/result.h"
#include "control/virtual_ip/clients/prod.h"
#include "control/virtual_ip/wildcard_guard.h"

namespace apilb {
namespace {

constexpr uint32_t kListenerSlot = 0;

// Assembles a program whose conditional jumps all lead to its end, where it lets the look-up pass.
class SteeringAssembler {
 public:
  void Emit(uint8_t code, uint8_t to, uint8_t from, int16_t offset, int32_t value) {
    code_.push_back({.code = code, .dst_reg = to, .src_reg = from, .off = offset, .imm = value});
  }
  void Copy(uint8_t to, uint8_t from) { Emit(BPF_ALU64 | BPF_MOV | BPF_X, to, from, 0, 0); }
  void Set(uint8_t to, int32_t value) { Emit(BPF_ALU64 | BPF_MOV, to, 0, 0, value); }
  void Call(bpf_func_id helper) { Emit(BPF_JMP | BPF_CALL, 0, 0, 0, helper); }
  void PassIf(uint8_t comparison, uint8_t left, uint32_t right) {
    jumps_.push_back(code_.size());
    Emit(comparison, left, 0, 0, static_cast<int32_t>(right));
  }
  // The look-up's context must be in register 6.
  void PassUnlessField(size_t offset, uint32_t value) {
    Emit(BPF_LDX | BPF_MEM | BPF_W, BPF_REG_2, BPF_REG_6, static_cast<int16_t>(offset), 0);
    PassIf(BPF_JMP32 | BPF_JNE, BPF_REG_2, value);
  }

  std::vector<bpf_insn> Finish() && {
    for (const size_t jump : jumps_)
      code_[jump].off = static_cast<int16_t>(code_.size() - jump - 1);
    Set(BPF_REG_0, SK_PASS);
    Emit(BPF_JMP | BPF_EXIT, 0, 0, 0, 0);
    return std::move(code_);
  }

 private:
  std::vector<bpf_insn> code_;
  std::vector<size_t> jumps_;
};

// The program gives TCP connections to `address` to the socket in `map`, if there is one.
std::vector<bpf_insn> SteeringProgram(const Address& address, int map) {
  SteeringAssembler program;
  program.Copy(BPF_REG_6, BPF_REG_1);
  program.PassUnlessField(offsetof(bpf_sk_lookup, local_port), address.port());
  program.PassUnlessField(offsetof(bpf_sk_lookup, protocol), IPPROTO_TCP);
  program.PassUnlessField(offsetof(bpf_sk_lookup, family), address.family());
  const size_t ip_field = address.family() == AF_INET ? offsetof(bpf_sk_lookup, local_ip4)
                                                      : offsetof(bpf_sk_lookup, local_ip6);
  for (size_t i = 0; i < address.ip_bytes().size(); i += sizeof(uint32_t)) {
    uint32_t word = 0;
    std::memcpy(&word, &address.ip_bytes()[i], sizeof word);
    program.PassUnlessField(ip_field + i, word);
  }

  // listener = bpf_map_lookup_elem(map, &slot), with the slot's number on the stack.
  program.Emit(BPF_ST | BPF_MEM | BPF_W, BPF_REG_10, 0, -4, kListenerSlot);
  program.Copy(BPF_REG_2, BPF_REG_10);
  program.Emit(BPF_ALU64, BPF_REG_2, 0, 0, -4);                // BPF_ADD is 0.
  program.Emit(BPF_DW, BPF_REG_1, BPF_PSEUDO_MAP_FD, 0, map);  // So are BPF_LD and BPF_IMM.
  program.Emit(0, 0, 0, 0, 0);                                 // The upper half of that load.
  program.Call(BPF_FUNC_map_lookup_elem);
  program.PassIf(BPF_JMP | BPF_JEQ, BPF_REG_0, 0);
  program.Copy(BPF_REG_7, BPF_REG_0);

  // bpf_sk_assign(context, listener, 0), then bpf_sk_release(listener).
  program.Copy(BPF_REG_1, BPF_REG_6);
  program.Copy(BPF_REG_2, BPF_REG_7);
  program.Set(BPF_REG_3, 0);
  program.Call(BPF_FUNC_sk_assign);
  program.Copy(BPF_REG_1, BPF_REG_7);
  program.Call(BPF_FUNC_sk_release);
  return std::move(program).Finish();
}

// Keeps libbpf from printing while it exists. A program that embeds apilb gets its own printer
// back.
class QuietLibbpf {
 public:
  QuietLibbpf() : printer_(libbpf_set_print(nullptr)) {}
  QuietLibbpf(const QuietLibbpf&) = delete;
  QuietLibbpf& operator=(const QuietLibbpf&) = delete;
  ~QuietLibbpf() { libbpf_set_print(printer_); }

 private:
  libbpf_print_fn_t printer_;
};

absl::Status CannotSteer(const Address& address, const char* step) {
  const int error = errno;
  const char* remedy =
      error == EPERM || error == EACCES
          ? "grant CAP_BPF and CAP_NET_ADMIN outside any user namespace, and allow the system call "
            "bpf (before Linux 5.11, also raise the limit on locked memory)"
          : "use Linux 5.9 or later, built with BPF socket maps, and allow the system call bpf";
  return absl::FailedPreconditionError(
      absl::StrCat("cannot share port ", address.port(), " of ", address.ip(),
                   " with the apiserver: ", step, ": ", std::generic_category().message(error),
                   "; ", remedy, ", or give --virtual-ip a port that is not the backends'"));
}

}  // namespace

PortSteering::PortSteering(int listener, Descriptor map, Descriptor link,
                           std::unique_ptr<WildcardGuard> guard)
    : listener_(listener), map_(std::move(map)), link_(std::move(link)), guard_(std::move(guard)) {}

PortSteering::~PortSteering() = default;

absl::StatusOr<std::unique_ptr<PortSteering>> PortSteering::Open(const Address& address,
                                                                 int listener) {
  const QuietLibbpf quiet;
  Descriptor map(bpf_map_create(BPF_MAP_TYPE_SOCKMAP, "apilb_listener", sizeof kListenerSlot,
                                sizeof(uint64_t), 1, nullptr));
  if (!map.valid()) return CannotSteer(address, "making a socket map");

  const std::vector<bpf_insn> code = SteeringProgram(address, map.get());
  bpf_prog_load_opts options;
  std::memset(&options, 0, sizeof options);  // libbpf checks the padding too.
  options.sz = sizeof options;
  options.expected_attach_type = BPF_SK_LOOKUP;
  const Descriptor program(bpf_prog_load(BPF_PROG_TYPE_SK_LOOKUP, "apilb_steering", /*license=*/"",
                                         code.data(), code.size(), &options));
  if (!program.valid()) return CannotSteer(address, "loading an sk_lookup program");

  const Descriptor network(ioctl(listener, SIOCGSKNS));
  if (!network.valid()) return CannotSteer(address, "opening the network namespace");
  Descriptor link(bpf_link_create(program.get(), network.get(), BPF_SK_LOOKUP, nullptr));
  if (!link.valid()) return CannotSteer(address, "attaching an sk_lookup program");

  APILB_ASSIGN_OR_RETURN(Prodder prodder, Prodder::Open(address.family()));
  return std::unique_ptr<PortSteering>(
      new PortSteering(listener, std::move(map), std::move(link),
                       std::make_unique<WildcardGuard>(address, std::move(prodder))));
}

absl::Status PortSteering::Take() {
  const uint64_t socket = listener_;
  if (bpf_map_update_elem(map_.get(), &kListenerSlot, &socket, BPF_NOEXIST) != 0 &&
      errno != EEXIST) {
    return absl::ErrnoToStatus(errno, "cannot steer the virtual address's port to apilb");
  }
  guard_->Raise();
  return absl::OkStatus();
}

void PortSteering::Renew() { guard_->Renew(); }

void PortSteering::Leave() {
  bpf_map_delete_elem(map_.get(), &kListenerSlot);  // It fails only if the slot is empty.
  guard_->Lower();
}

absl::Status PortSteering::guard_status() const { return guard_->status(); }

}  // namespace apilb
