#pragma once

#include <optional>
#include <string>

#include "admission/policy.hpp"
#include "config/settings.hpp"
#include "config/value.hpp"

// Kinds of value that several parts of a config have.
namespace penstock::config {

// The name of a route, a limit or a client.
std::optional<std::string> read_name(Value value);
std::optional<std::string> read_header_name(Value value);
std::optional<std::string> read_field_value(Value value);
routing::Methods read_methods(Value value);

// For a jwt: source, also tells the policy's JWT verifier to extract that claim.
std::optional<identity::KeySource> read_source(Value value, admission::Policy& policy);

// Each leaves alone what the value does not set.
void read_timeouts(Value value, Timeouts& timeouts);
void read_refusal(Value value, admission::RefusalReply& refusal);

}  // namespace penstock::config
