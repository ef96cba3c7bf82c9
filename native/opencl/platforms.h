// The OpenCL drivers and devices that this process has.
#pragma once

#include <string>
#include <vector>

#include "opencl/driver.h"

namespace gp::opencl {

// Each driver has its own compiled set of hooks, so their number is fixed.
constexpr size_t kMostDrivers = 6;

// Asks every ICD loader in the process for its platforms, and returns all drivers known so far.
std::vector<Driver*> discover_drivers();
const Driver& driver_at(size_t position);

// The device itself, or the one that it was split from.
cl_device_id whole_device(const Driver& driver, cl_device_id device);
// The index of a device, or of the device that it was split from.
int device_index(const Driver& driver, cl_device_id device);
// Counters and samples rely on how PoCL runs kernels on its threads.
bool is_pocl(const Driver& driver, cl_device_id device);
std::string devices_json();

}  // namespace gp::opencl
