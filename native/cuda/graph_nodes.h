// Remembers the stack that made each node of a CUDA graph. A node's id outlasts CUPTI's attachment,
// so what one cell captures is known when another replays it.
#pragma once

#include <cupti.h>

#include "core/boundary.h"

namespace gp::cuda::graph_nodes {

// Called on the thread that makes or instantiates the graph.
void created(const CUpti_GraphData& graph);
void cloned(const CUpti_GraphData& graph);

// For the `graphNodeId` of an activity record. 0 if its making was not seen.
gp_stack stack_of(uint64_t node);

}  // namespace gp::cuda::graph_nodes
