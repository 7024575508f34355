// Bindings to the libtorch operators that tch lacks. Results are new tensors that the caller owns.

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/core/List.h>
#include <ATen/core/Tensor.h>
#include <ATen/native/CPUBlas.h>
#include <ATen/ops/_efficient_attention_forward.h>
#include <ATen/ops/_flash_attention_forward.h>
#include <ATen/ops/_fused_adamw.h>
#include <ATen/ops/native_layer_norm_backward.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/alignment.h>

#include "guard.h"

using at::Tensor;

// libtorch exports these, but does not install their headers (Matmul.h and Linear.h in ATen/native/mkldnn).
namespace at::native {
void mkldnn_matmul(const Tensor& left, const Tensor& right, const Tensor& out, float beta, float alpha);
Tensor mkldnn_linear_pointwise(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias,
                               std::string_view then, c10::List<std::optional<at::Scalar>> scalars,
                               std::optional<std::string_view> algorithm);
}  // namespace at::native

namespace {
std::optional<Tensor> nullable(const Tensor* tensor) { return tensor ? std::optional(*tensor) : std::nullopt; }

struct ForeignAllocator final : c10::Allocator {
  void* (*take)(size_t bytes, size_t alignment);
  void (*give_back)(void*);

  c10::DataPtr allocate(size_t bytes) override {
    void* data = bytes ? take(bytes, c10::gAlignment) : nullptr;
    TORCH_CHECK(data || !bytes, "CPU out of memory: cannot allocate ", bytes, " bytes");
    return {data, data, give_back, c10::Device(c10::kCPU)};
  }
  c10::DeleterFnPtr raw_deleter() const override { return give_back; }
  void copy_data(void* to, const void* from, size_t bytes) const override { default_copy_data(to, from, bytes); }
};
}  // namespace

extern "C" {

char* medspan_set_cpu_allocator(void* (*take)(size_t, size_t), void (*give_back)(void*)) {
  return guard([&] {
    auto* allocator = new ForeignAllocator();
    allocator->take = take, allocator->give_back = give_back;
    c10::SetCPUAllocator(allocator, /*priority=*/1);
  });
}

char* medspan_onednn_matmul(const Tensor* left, const Tensor* right, const Tensor* out, float beta) {
  return guard([&] { at::native::mkldnn_matmul(*left, *right, *out, beta, 1); });
}

char* medspan_onednn_linear(Tensor** out, const Tensor* input, const Tensor* weight, const Tensor* bias,
                            const char* then, const char* algorithm) {
  return guard([&] {
    *out = new Tensor(at::native::mkldnn_linear_pointwise(*input, *weight, nullable(bias), then,
                                                          c10::List<std::optional<at::Scalar>>(), algorithm));
  });
}

// `sizes` are rows, columns and the inner size. `strides` are those of the left, right and output rows.
char* medspan_brgemm(bool is_int8, const int64_t* sizes, const int64_t* strides, bool add, const void* left,
                     const void* right, void* out) {
  auto multiply = [&](auto* left, auto* right, auto* out) {
    at::native::cpublas::brgemm(sizes[0], sizes[1], sizes[2], strides[0], strides[1], strides[2], add, left, right, out);
    at::native::cpublas::brgemm_release();
  };
  return guard([&] {
    if (is_int8) return multiply((const uint8_t*)left, (const int8_t*)right, (int32_t*)out);
    multiply((const at::BFloat16*)left, (const at::BFloat16*)right, (float*)out);
  });
}

// libtorch keeps pinned memory from reuse until the copy from it is done.
char* medspan_copy_async(const Tensor* to, const Tensor* from) {
  return guard([&] { to->copy_(to->is_cuda() ? from->pin_memory() : *from, /*non_blocking=*/true); });
}

char* medspan_forbid_tf32() {
  return guard([&] {
    // A guest's thread has turned it off for itself, and leaves the process's setting alone.
    if (!at::NoTF32Guard::should_disable_tf32()) at::globalContext().setAllowTF32CuBLAS(false);
  });
}

// `buffers` are the weights, the gradients and the two moments. Each range is a start and an end.
char* medspan_adamw(const Tensor* const* buffers, const int64_t (*ranges)[2], size_t count, const Tensor* step,
                    const Tensor* rate, const double* betas, double decay, double epsilon, const Tensor* divisor,
                    const Tensor* skip) {
  return guard([&] {
    auto parts = [&](int buffer) {
      std::vector<Tensor> views;
      for (size_t at = 0; at < count; ++at) views.push_back(buffers[buffer]->slice(0, ranges[at][0], ranges[at][1]));
      return views;
    };
    at::_fused_adamw_(parts(0), parts(1), parts(2), parts(3), {}, std::vector<Tensor>(count, *step), *rate, betas[0],
                      betas[1], decay, epsilon, /*amsgrad=*/false, /*maximize=*/false, nullable(divisor),
                      nullable(skip));
  });
}

char* medspan_layer_norm_backward(Tensor** out, const Tensor* gradient, const Tensor* input, const Tensor* mean,
                                  const Tensor* rstd, const Tensor* weight, const Tensor* bias) {
  return guard([&] {
    auto [grad_input, grad_weight, grad_bias] = at::native_layer_norm_backward(
        *gradient, *input, weight->sizes(), *mean, *rstd, *weight, nullable(bias), {true, true, bias != nullptr});
    out[0] = new Tensor(grad_input), out[1] = new Tensor(grad_weight), out[2] = new Tensor(grad_bias);
  });
}

char* medspan_flash_attention(Tensor** out, const Tensor* query, const Tensor* key, const Tensor* value,
                              const Tensor* bounds, int64_t longest, double dropout, const int64_t* window) {
  return guard([&] {
    auto reach = window ? std::optional(*window) : std::nullopt;
    auto [output, logsumexp, random_state, unused, debug_mask] = at::_flash_attention_forward(
        *query, *key, *value, *bounds, *bounds, longest, longest, dropout, /*is_causal=*/false,
        /*return_debug_mask=*/false, /*scale=*/std::optional<double>(), /*left=*/reach, /*right=*/reach);
    out[0] = new Tensor(output), out[1] = new Tensor(logsumexp);
    out[2] = new Tensor(random_state), out[3] = new Tensor(unused);
  });
}

char* medspan_efficient_attention(Tensor** out, const Tensor* query, const Tensor* key, const Tensor* value,
                                  const Tensor* bias, const Tensor* bounds, int64_t longest, double dropout) {
  return guard([&] {
    auto [output, logsumexp, seed, offset, longest_query, longest_key] = at::_efficient_attention_forward(
        *query, *key, *value, nullable(bias), nullable(bounds), nullable(bounds), longest, longest, dropout,
        /*custom_mask_type=*/0, /*compute_log_sumexp=*/true);
    out[0] = new Tensor(output), out[1] = new Tensor(logsumexp);
    out[2] = new Tensor(seed), out[3] = new Tensor(offset);
  });
}

char* medspan_on_each_thread(void (*work)(const void*), const void* context) {
  return guard([&] { at::parallel_for(0, at::get_num_threads(), 1, [&](int64_t, int64_t) { work(context); }); });
}

}  // extern "C"
