// CUPTI's host side for counters: what a chip offers, and how to read and evaluate some of it.
#pragma once

#include <cupti_profiler_host.h>

#include <string>
#include <vector>

namespace gp::cuda {

// Starts CUPTI's profiling interface too. Throws if CUPTI is too old to have it.
std::string chip_name(int device);

// What the context's device offers to the range profiler.
std::vector<uint8_t> range_availability(CUcontext context);

class CounterHost {
 public:
  // `availability` tells CUPTI of a chip that is newer than it is, and may be empty.
  CounterHost(CUpti_ProfilerType type, const std::string& chip,
              std::vector<uint8_t> availability = {});
  ~CounterHost();
  CounterHost(const CounterHost&) = delete;

  const std::vector<uint8_t>& availability() const { return availability_; }

  // Rows of name, unit and description, each name with its most usual suffix.
  std::string catalogue_json() const;
  // One such row, or null for an unknown name.
  std::string describe_json(const std::string& name) const;

  // Once for each host. Throws if a name cannot be collected.
  void select(std::vector<std::string> names);
  const std::vector<std::string>& names() const { return names_; }
  const char** name_pointers() { return pointers_.data(); }
  const std::vector<uint8_t>& config() const { return config_; }
  size_t passes();

  std::vector<double> evaluate(const std::vector<uint8_t>& data, size_t range);

 private:
  const std::vector<uint8_t> availability_;  // CUPTI keeps a pointer to it.
  CUpti_Profiler_Host_Object* host_;
  std::vector<std::string> names_;
  std::vector<const char*> pointers_;
  std::vector<uint8_t> config_;
};

// Calls a function such as cuptiProfilerGetCounterAvailability for the size, then for the image.
template <class Parameters, class Get>
std::vector<uint8_t> availability_image(Parameters& parameters, Get get) {
  get();
  std::vector<uint8_t> image(parameters.counterAvailabilityImageSize);
  parameters.pCounterAvailabilityImage = image.data();
  get();
  return image;
}

}  // namespace gp::cuda
