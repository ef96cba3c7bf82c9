#include "level_zero/devices.h"

#include <cstring>

#include "core/boundary.h"
#include "core/json.h"
#include "level_zero/libraries.h"

namespace gp::level_zero {
namespace {

struct Part {
  int16_t index;
  Handle handle;
  ze::DeviceProperties properties;
};

struct Devices {
  std::vector<std::string> names;
  std::vector<Part> parts;  // The GPUs, and their tiles.
};

template <class Get>
std::vector<Handle> listed(Get get) {
  uint32_t count = 0;
  if (get(&count, nullptr) != 0 || count == 0) return {};
  std::vector<Handle> handles(count);
  handles.resize(get(&count, handles.data()) == 0 ? count : 0);
  return handles;
}

ze::DeviceProperties properties_of(Handle device) {
  ze::DeviceProperties properties{};
  properties.stype = ze::kTypeDeviceProperties;
  GP_ZE(zeDeviceGetProperties, device, &properties);
  return properties;
}

void add(Devices& found, Handle device) {
  auto properties = properties_of(device);
  if (properties.type != ze::kDeviceGpu) return;
  auto index = static_cast<int16_t>(found.names.size());
  found.names.emplace_back(properties.name, strnlen(properties.name, sizeof properties.name));
  found.parts.push_back({index, device, properties});
  auto tiles = [&](auto... out) { return GP_TRY_ZE(zeDeviceGetSubDevices, device, out...); };
  for (Handle tile : listed(tiles)) found.parts.push_back({index, tile, properties_of(tile)});
}

Devices discover() {
  Devices found;
  loader();
  refuse_if_forked();
  if (GP_TRY_ZE(zeInit, ze::kInitGpuOnly) != 0) return found;
  for (Handle driver : listed([](auto... out) { return GP_TRY_ZE(zeDriverGet, out...); })) {
    auto of_driver = [&](auto... out) { return GP_TRY_ZE(zeDeviceGet, driver, out...); };
    for (Handle device : listed(of_driver)) add(found, device);
  }
  return found;
}

const Devices& devices() {
  static const auto* found = new Devices(discover());
  if (!found->names.empty()) return *found;
  throw std::runtime_error(
      "Level Zero found no GPU. If there is an Intel GPU here, install its compute driver, and "
      "check that this user may open /dev/dri/renderD*.");
}

}  // namespace

void require_gpu() { devices(); }

std::string devices_json() {
  std::vector<std::string> objects;
  for (const auto& name : devices().names) {
    objects.push_back(json::object({{"name", json::string(name)}, {"kind", json::string("gpu")}}));
  }
  return json::array(objects);
}

int16_t device_with_handle(Handle handle) {
  for (const Part& part : devices().parts) {
    if (part.handle == handle) return part.index;
  }
  return GP_UNKNOWN;
}

int16_t device_with_uuid(const uint8_t* uuid) {
  for (const Part& part : devices().parts) {
    const auto& known = part.properties.uuid;
    if (std::memcmp(known, uuid, sizeof known) == 0) return part.index;
  }
  return GP_UNKNOWN;
}

}  // namespace gp::level_zero
