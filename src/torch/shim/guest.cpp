// Bindings for a process whose libtorch settings are another program's.

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/core/ivalue.h>
#include <ATen/cpu/Utils.h>

#include "guard.h"

extern "C" {

char* medspan_enter_as_guest() {
  return guard([&] {
    thread_local at::NoTF32Guard until_the_thread_ends;
    at::internal::lazy_init_num_threads();
  });
}

bool medspan_cpu_rounds_fp32() noexcept {
  auto precision = at::globalContext().float32Precision(at::Float32Backend::MKLDNN, at::Float32Op::MATMUL);
  if (precision != at::Float32Precision::TF32) return precision == at::Float32Precision::BF16;
  // libtorch ignores that setting on other processors.
  auto has_tf32 = at::cpu::get_cpu_capabilities()["amx_fp16"];
  return has_tf32.isBool() && has_tf32.toBool();
}

}  // extern "C"
