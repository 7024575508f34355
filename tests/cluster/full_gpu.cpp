// Preloaded into medspan, this makes libtorch fail as it does on a GPU with little room.
//
// $ROOM_0 is the most values that rank 0 can have in one tensor of zeros, $ROOM_1 that of rank 1, and so on.

#include <cstdlib>
#include <dlfcn.h>
#include <stdexcept>
#include <string>

// Passed as libtorch's is, so that none of its headers is needed.
struct Tensor {
  void *contents;
  ~Tensor() {}
};

// at::_ops::zeros::call, whose four options each fit in a register.
#define ZEROS \
  "_ZN2at4_ops5zeros4callEN3c108ArrayRefINS2_6SymIntEEESt8optionalINS2_10ScalarTypeEES6_INS2_6LayoutEES6_INS2_6DeviceEES6_IbE"

Tensor zeros(const long *sizes, size_t count, long kind, long layout, long device, long pinned) asm(ZEROS);

Tensor zeros(const long *sizes, size_t count, long kind, long layout, long device, long pinned) {
  const char *room = getenv((std::string("ROOM_") + getenv("PMIX_RANK")).c_str());
  if (room && count == 1 && sizes[0] > atol(room)) {
    throw std::runtime_error("CUDA out of memory. Tried to allocate too much");
  }
  return reinterpret_cast<decltype(&zeros)>(dlsym(RTLD_NEXT, ZEROS))(sizes, count, kind, layout, device, pinned);
}
