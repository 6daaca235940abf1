// How a struct's members get their tags, and the check that none is forgotten.
#pragma once

#include <cstddef>
#include <cstdint>
#include <tuple>
#include <type_traits>

namespace apilb {

// The tag of a member that means nothing to another process.
inline constexpr uint32_t kNotSent = 0;

template <typename Struct, typename Member>
struct Field {
  constexpr Field(uint32_t number, Member Struct::*pointer) : tag(number), member(pointer) {}

  uint32_t tag;
  Member Struct::*member;
};

// A tuple of Fields.
template <typename Struct>
inline constexpr auto kFields = std::tuple();

// Can stand for any member in an initialiser list.
struct AnyMember {
  template <typename Member>
  operator Member() const;  // NOLINT(google-explicit-constructor)
};

// An aggregate has as many members as its longest initialiser list.
template <typename Struct, typename... Members>
constexpr size_t CountMembers() {
  if constexpr (requires { Struct{Members()..., AnyMember()}; }) {
    return CountMembers<Struct, Members..., AnyMember>();
  } else {
    return sizeof...(Members);
  }
}

template <typename Left, typename Right>
constexpr bool ShareTagOrMember(const Left& left, const Right& right) {
  if constexpr (std::is_same_v<Left, Right>) {
    if (left.member == right.member) return true;
  }
  return left.tag == right.tag && left.tag != kNotSent;
}

// Whether `fields` has each member of Struct once, and no tag twice.
template <typename Struct, typename... Fields>
constexpr bool ListsEveryMember(const std::tuple<Fields...>& fields) {
  const auto is_unique = [&fields](const auto& one) {
    return std::apply([&one](const auto&... all) { return (ShareTagOrMember(one, all) + ... + 0); },
                      fields) == 1;
  };
  return sizeof...(Fields) == CountMembers<Struct>() &&
         std::apply([&is_unique](const auto&... all) { return (is_unique(all) && ...); }, fields);
}

template <typename Struct, typename Member>
constexpr bool IsSentUnlessPointer(const Field<Struct, Member>& field) {
  return (field.tag == kNotSent) == std::is_pointer_v<Member>;
}

// Calls `visit(tag, member)` for each member of `value` that is sent, until that returns true.
template <typename Struct, typename Visit>
bool FindField(Struct& value, Visit visit) {
  using Plain = std::remove_const_t<Struct>;
  static_assert(ListsEveryMember<Plain>(kFields<Plain>), "list each member once, in fields.h");
  static_assert(std::apply([](const auto&... all) { return (IsSentUnlessPointer(all) && ...); },
                           kFields<Plain>),
                "only a pointer is kNotSent");
  const auto visit_field = [&](const auto& field) {
    if constexpr (std::is_pointer_v<std::remove_reference_t<decltype(value.*field.member)>>) {
      return false;
    } else {
      return visit(field.tag, value.*field.member);
    }
  };
  return std::apply([&](const auto&... fields) { return (visit_field(fields) || ...); },
                    kFields<Plain>);
}

}  // namespace apilb
