// The back ends in this build. CMake defines GP_WITH_* for those whose headers it found.
#include "core/backend.h"

namespace gp {

namespace cuda {
Backend& backend();
}
namespace level_zero {
Backend& backend();
}
namespace opencl {
Backend& backend();
}
namespace rocm {
Backend& backend();
}
namespace sycl {
Backend& backend();
}

const std::vector<Registration>& backends() {
  static const auto* all = new std::vector<Registration>{
#ifdef GP_WITH_CUDA
      {"cuda", cuda::backend},
#endif
#ifdef GP_WITH_OPENCL
      {"opencl", opencl::backend},
#endif
#ifdef GP_WITH_LEVEL_ZERO
      {"level_zero", level_zero::backend},
#endif
#ifdef GP_WITH_ROCM
      {"rocm", rocm::backend},
#endif
#ifdef GP_WITH_SYCL
      {"sycl", sycl::backend},
#endif
  };
  return *all;
}

const Registration& find_backend(const std::string& name) {
  for (const auto& backend : backends()) {
    if (name == backend.name) return backend;
  }
  throw std::runtime_error("This build has no back end named \"" + name + "\".");
}

int8_t backend_position(const std::string& name) {
  return static_cast<int8_t>(&find_backend(name) - backends().data());
}

int64_t correlation_base(const std::string& name) {
  return int64_t{backend_position(name)} << GP_BACKEND_SHIFT;
}

}  // namespace gp
