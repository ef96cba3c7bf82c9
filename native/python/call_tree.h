// The tree of all the Python stacks seen, which the sessions of a process share.
#pragma once

#include <cstddef>

#include "core/boundary.h"

namespace gp::call_tree {

// The node for a frame beneath `parent`, or beneath none for 0. A full tree gives the parent.
gp_stack child(gp_stack parent, gp_text function, gp_text file, int32_t line);

// See gp_frames_copy.
size_t copy(gp_frame* out, size_t capacity);

// Frees the nodes, when no session needs them. Their ids are not used again.
void clear();

}  // namespace gp::call_tree
