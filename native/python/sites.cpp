#include "python/sites.h"

#include <algorithm>
#include <array>
#include <memory>

#include "core/hot.h"
#include "core/lifetimes.h"
#include "core/records.h"
#include "core/text.h"
#include "python/frames.h"

namespace gp::sites {
namespace {

struct Watch {
  uint64_t id;
  void* thread;
  std::string file;
  std::set<std::string> cell_prefixes;
  std::vector<uintptr_t> codes;
};

// Each change makes a new list, so a launch reads its thread's copy with no lock.
using Watches = std::shared_ptr<const std::vector<Watch>>;
std::atomic<uint64_t> last_version{0};

struct Published {
  std::mutex mutex;
  Watches watches = std::make_shared<std::vector<Watch>>();
  std::atomic<uint64_t> version{++last_version};

  template <class Change>
  void publish(Change change) {
    Lock lock(mutex);
    auto next = std::make_shared<std::vector<Watch>>(*watches);
    change(*next);
    watches = std::move(next);
    version = ++last_version;
  }
};

// Builds one thread's sites: the innermost frame of the user's, then the innermost in each
// watched file.
class Finder {
 public:
  gp_text find() {
    if (version_ != published_.version) {
      Lock lock(published_.mutex);
      refresh();
    }
    if (!watching_) return 0;
    // A loop that launches from the cell itself needs no walk, and leaves the caches to the user.
    void* own = py_thread();
    uint64_t top = own ? py_top_identity(own) : 0;
    return top && top == latest_.key ? latest_.text : search(own, top);
  }

 private:
  struct Known {
    uint64_t key;
    gp_text text;
  };

  [[gnu::noinline]] GP_HOT gp_text search(void* own, uint64_t top) {
    places_.clear();
    found_.assign(watches_->size(), false);
    bool found_all = own && walk(own);
    if (found_all && places_.size() == 1 && top == identity_of(frame_)) {
      return (latest_ = {top, site()}).text;
    }
    for (size_t i = 0; i < found_.size(); ++i) {
      const Watch& watch = (*watches_)[i];
      if (found_[i] || watch.thread == own) continue;
      // The lock keeps the watch, and so its thread and code objects, alive.
      Lock lock(published_.mutex);
      if (version_ == published_.version || still_watched(watch)) look_across(watch);
    }
    return site();
  }

  static uint64_t identity_of(const py_frame& frame) {
    return py_identity(&frame) ^ reinterpret_cast<uintptr_t>(frame.file_object);
  }

  void refresh() {
    watches_ = published_.watches;
    version_ = published_.version;
    watching_ = !watches_->empty();
    latest_ = {};
    walker_ = {};
    known_places_ = {};
  }

  bool still_watched(const Watch& watch) const {
    return std::any_of(published_.watches->begin(), published_.watches->end(),
                       [&](const Watch& other) { return other.id == watch.id; });
  }

  void look_across(const Watch& watch) {
    if (py_freeze(watch.thread)) {
      std::unique_ptr<void, void (*)(void*)> thaw(watch.thread, py_thaw);
      walk(watch.thread);
    } else if (py_peek(watch.thread, watch.codes.data(), watch.codes.size(), &frame_)) {
      consider_frame();
    }
  }

  // Whether every watched file is on this stack.
  bool walk(void* thread) {
    for (void* cursor = py_begin(thread, &walker_); py_next(&cursor, &walker_, &frame_);) {
      if (consider_frame() && std::count(found_.begin(), found_.end(), false) == 0) return true;
    }
    return false;
  }

  bool consider_frame() {
    std::string_view file(frame_.file, frame_.file_size);
    bool keep = false, users = false;
    for (size_t i = 0; i < found_.size(); ++i) {
      const Watch& watch = (*watches_)[i];
      bool watched = file == watch.file;
      users = users || watched;
      if (watched && !found_[i]) found_[i] = keep = true;
      for (const auto& prefix : watch.cell_prefixes) users = users || starts_with(file, prefix);
    }
    // A name such as "<string>" may be freed, and a cell's could then get its address. Python 3.12
    // marks each entry from C with a frame in "<shim>", which lasts.
    if (!users && (starts_with(file, "/") || file == "<shim>")) {
      *py_slot(&walker_, frame_.file_object) = frame_.file_object;
    }
    keep = keep || (users && places_.empty());
    if (keep) places_.push_back(place(file));
    return keep;
  }

  // Finding a line takes time in proportion to the size of the code, so it is remembered.
  gp_text place(std::string_view file) {
    uint64_t key = py_identity(&frame_) ^ std::hash<std::string_view>{}(file);
    Known& known = known_places_[(key >> 32) % known_places_.size()];
    if (known.key != key) {
      int line = std::max(py_line(&frame_), 0);
      known = {key, intern(std::to_string(line) + ' ' + std::string(file) + '\n')};
    }
    return known.text;
  }

  gp_text site() {
    if (places_.size() < 2) return places_.empty() ? 0 : places_[0];
    uint64_t key = std::hash<std::string_view>{}(
        {reinterpret_cast<const char*>(places_.data()), places_.size() * sizeof(gp_text)});
    Known& known = known_sites_[key % known_sites_.size()];
    if (known.key != key) {
      std::string text;
      for (gp_text place : places_) text += text_value(place);
      known = {key, intern(text)};
    }
    return known.text;
  }

  Published& published_ = per_process<Published>();
  uint64_t version_ = 0;
  bool watching_ = false;
  Known latest_{};
  Watches watches_;
  py_walker walker_{};
  py_frame frame_;
  std::vector<gp_text> places_;
  std::vector<uint8_t> found_;
  std::array<Known, 512> known_places_{}, known_sites_{};
};

}  // namespace

uint64_t watch(std::string file, std::set<std::string> cell_prefixes,
               std::vector<uintptr_t> codes) {
  // Asked once, since Python rewrites its version's text at each asking, and the GIL is not held.
  static const bool readable = py_readable();
  void* thread = readable ? py_thread() : nullptr;
  if (!thread) {
    throw std::runtime_error(
        "Launches have no source lines: the collectors were built without headers that fit this "
        "Python. Install them (python3-dev on Debian), then install gpuprof-nb again.");
  }
  uint64_t id = ++last_version;
  per_process<Published>().publish([&](std::vector<Watch>& watches) {
    watches.push_back({id, thread, std::move(file), std::move(cell_prefixes), std::move(codes)});
  });
  return id;
}

void unwatch(uint64_t id) {
  per_process<Published>().publish([&](std::vector<Watch>& watches) {
    auto is_it = [&](const Watch& watch) { return watch.id == id; };
    watches.erase(std::remove_if(watches.begin(), watches.end(), is_it), watches.end());
  });
}

GP_HOT gp_text current() noexcept {
  gp_text site = 0;
  guarded([&] { site = per_thread<Finder>().find(); });
  return site;
}

}  // namespace gp::sites
