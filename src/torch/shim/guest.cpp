// Bindings for a process whose libtorch settings are another program's.

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/core/ivalue.h>
#include <ATen/cpu/Utils.h>
#include <omp.h>

#include <cstdlib>
#include <future>

#include "guard.h"

namespace {
// Shortens OpenMP's spin at barriers while it lives, which startup.rs does for the command by the environment.
// A guest comes too late for that. But libgomp spins only briefly while it has more threads than the process
// has CPUs, so this makes up the number with a team that sleeps.
class ShortSpin {
  std::promise<void> end;
  std::future<void> sleepers;

 public:
  ShortSpin() {
    int threads = at::get_num_threads(), cpus = omp_get_num_procs();
    bool is_users_choice = std::getenv("GOMP_SPINCOUNT") || std::getenv("OMP_WAIT_POLICY");
    // With most CPUs to spare, the thread that the others wait for is seldom kept from running.
    if (is_users_choice || threads == 1 || threads > cpus || 2 * threads < cpus) return;
    sleepers = std::async(std::launch::async, [team = cpus - threads + 2, ended = end.get_future().share()] {
#pragma omp parallel num_threads(team)
      ended.wait();
    });
  }
  ~ShortSpin() { end.set_value(); }
};
}  // namespace

extern "C" {

char* medspan_enter_as_guest() {
  return guard([&] {
    at::internal::lazy_init_num_threads();
    thread_local at::NoTF32Guard no_tf32;
    thread_local ShortSpin short_spin;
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
