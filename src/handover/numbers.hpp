#pragma once

#include <boost/json/value.hpp>
#include <cstdint>

// Integers, flags, enumerations, durations and times all cross the channel as 64-bit numbers. Both
// processes have the same clocks.
namespace penstock::handover {

template <class Field>
std::int64_t to_number(Field field) {
  if constexpr (requires { field.time_since_epoch(); }) {
    return field.time_since_epoch().count();
  } else if constexpr (requires { field.count(); }) {
    return field.count();
  } else {
    return static_cast<std::int64_t>(field);
  }
}

template <class Field>
Field number_as(const boost::json::value& value) {
  const auto number = value.to_number<std::int64_t>();
  if constexpr (requires { typename Field::clock; }) {
    return Field(typename Field::duration(number));
  } else {
    return static_cast<Field>(number);
  }
}

}  // namespace penstock::handover
