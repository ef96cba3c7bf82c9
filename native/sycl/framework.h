// The copy of XPTI that the SYCL runtime loaded, and the streams that it has announced.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sycl/xpti.h"

namespace gp::sycl {

// The runtime announces a stream as it starts, and ends them all as the process exits.
void add_stream(std::string_view name);
void end_streams();
std::vector<std::string> stream_names();

// Turns the callbacks of every stream on or off, those announced later too.
void listen(bool on);

// A value from the event's metadata, as text. It is empty if the event lacks the key.
std::string metadata(xpti::Event* event, std::string_view key);

}  // namespace gp::sycl
