// Kernels, copies and fills, from CUPTI's activity records.
#pragma once

#include <cstdint>

namespace gp::cuda::activity {

// Gives CUPTI our buffers and our clock, until `release`.
void claim();
void release();

// One of CUPTI's timestamps on our clock.
int64_t host_time(uint64_t timestamp);

void set_enabled(bool enabled);
bool is_enabled();

// An estimate, as the records in the buffers that CUPTI holds cannot be counted.
int64_t records_since_oldest_unfinished();

// Emits the finished records. `forced` also takes back the buffers that hold unfinished ones.
void flush(bool forced);
// The same, and waits for the records that another thread has taken and is still emitting.
void flush_all(bool forced);

}  // namespace gp::cuda::activity
