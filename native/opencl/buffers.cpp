#include "opencl/buffers.h"

#include <unordered_map>
#include <vector>

#include "core/json.h"
#include "core/lifetimes.h"

namespace gp::opencl {
namespace {

struct Buffers {
  struct Extent {
    cl_mem owner;
    size_t bytes;
  };

  std::mutex mutex;
  std::unordered_map<cl_mem, Extent> live;
};

void CL_CALLBACK forget(cl_mem buffer, void*) {
  auto& buffers = per_process<Buffers>();
  Lock lock(buffers.mutex);
  buffers.live.erase(buffer);
}

std::string number(cl_mem buffer) { return std::to_string(reinterpret_cast<uintptr_t>(buffer)); }

}  // namespace

void note_buffer(const Driver& driver, cl_mem buffer) {
  if (!buffer || !driver.has(Fn::clSetMemObjectDestructorCallback)) return;
  if (driver.call<Fn::clSetMemObjectDestructorCallback>(buffer, forget, nullptr)) return;
  cl_mem owner = buffer;
  while (auto outer = driver.info<Fn::clGetMemObjectInfo, cl_mem>(nullptr, owner,
                                                                  CL_MEM_ASSOCIATED_MEMOBJECT)) {
    owner = outer;
  }
  auto bytes = driver.info<Fn::clGetMemObjectInfo, size_t>(0, owner, CL_MEM_SIZE);
  auto& buffers = per_process<Buffers>();
  Lock lock(buffers.mutex);
  buffers.live[buffer] = {owner, bytes};
}

std::string buffers_json() {
  auto& buffers = per_process<Buffers>();
  Lock lock(buffers.mutex);
  std::vector<std::string> rows;
  for (auto [buffer, extent] : buffers.live) {
    rows.push_back(
        json::array({number(buffer), number(extent.owner), std::to_string(extent.bytes)}));
  }
  return json::array(rows);
}

}  // namespace gp::opencl
