// What the stand-ins share.
#pragma once

#include <cstdlib>
#include <string_view>

// Calls of attention's backward pass so far. The first shows that training has begun.
inline int backward_passes = 0;

// Whether $FAULTS names this fault. Among several ranks, only rank 1 has it.
inline bool has_fault(std::string_view name) {
  const char *faults = std::getenv("FAULTS"), *rank = std::getenv("PMIX_RANK");
  return faults && std::string_view(faults).find(name) != name.npos && (!rank || std::string_view(rank) == "1");
}
