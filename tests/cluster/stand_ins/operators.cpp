// CPU kernels for the operators that libtorch has only for GPUs.
//
// They compute in fp32, and refuse the arguments that the real kernels refuse or get wrong.
// With $TRACE_OPERATORS set, the name of every operator that medspan calls goes to standard error.

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/record_function.h>
#include <torch/library.h>

#include <cstdio>

#include "stand_ins.h"

using at::Tensor;
using c10::OperatorHandle;
using torch::jit::Stack;

namespace {

// An operator's arguments, by their names in its schema.
struct Arguments {
  const OperatorHandle& handle;
  Stack values;

  Arguments(const OperatorHandle& handle, Stack* stack) : handle(handle), values(std::exchange(*stack, {})) {}
  const c10::IValue& operator[](const char* name) const { return values[handle.schema().argumentIndexWithName(name).value()]; }
  Tensor tensor(const char* name) const { return (*this)[name].isNone() ? Tensor() : (*this)[name].toTensor(); }
};

bool has_16_bits(const Tensor& tensor) { return tensor.dtype() == at::kHalf || tensor.dtype() == at::kBFloat16; }

// Attention within sequences that lie end to end, over [rows, heads, head width] tensors.
struct Attention {
  Tensor query, key, value, bias;
  std::vector<int64_t> bounds;
  double dropout;
  std::optional<int64_t> left, right;

  Attention(const Arguments& given, const Tensor& starts, int64_t longest) : dropout(given["dropout_p"].toDouble()) {
    TORCH_CHECK(!at::globalContext().allowTF32CuBLAS(), "TF32 is on");
    for (auto [input, name] : {std::pair{&query, "query"}, {&key, "key"}, {&value, "value"}}) {
      Tensor tensor = given.tensor(name);
      TORCH_CHECK(has_16_bits(tensor) && tensor.stride(-1) == 1 && tensor.size(-1) % 8 == 0, "bad ", name);
      TORCH_CHECK(tensor.stride(-3) % 8 == 0 && reinterpret_cast<uintptr_t>(tensor.data_ptr()) % 16 == 0, "misaligned ", name);
      *input = tensor.flatten(0, -3);
    }
    if (starts.defined()) {
      TORCH_CHECK(starts.is_contiguous());
      bounds.assign(starts.data_ptr<int>(), starts.data_ptr<int>() + starts.numel());
    } else {
      for (int64_t start = 0; start <= query.size(0); start += given.tensor("query").size(1)) bounds.push_back(start);
    }
    TORCH_CHECK(bounds.front() == 0 && bounds.back() == query.size(0), "rows outside every sequence are left unwritten");
    for (size_t at = 1; at < bounds.size(); ++at) TORCH_CHECK(bounds[at] - bounds[at - 1] <= longest, "a sequence is too long");
  }

  // Calls `use` with each sequence's attention weights and dropout factors, and a function that cuts out its rows.
  template <typename Use>
  void for_each(const Tensor& seed, Use use) const {
    at::Generator generator = at::detail::createCPUGenerator(seed.item<int64_t>());
    for (size_t at = 0; at + 1 < bounds.size(); ++at) {
      auto rows = [&](const Tensor& all) { return all.slice(0, bounds[at], bounds[at + 1]).transpose(0, 1); };
      Tensor scores = rows(query).to(at::kFloat).bmm(rows(key).to(at::kFloat).mT()).mul(scale());
      if (left) scores = scores.add(scores.new_full(scores.sizes(), -INFINITY).tril(-*left - 1));
      if (right) scores = scores.add(scores.new_full(scores.sizes(), -INFINITY).triu(*right + 1));
      Tensor weights = (bias.defined() ? scores.add(bias.select(0, at)) : scores).softmax(-1);
      use(weights, weights.clone().bernoulli_(1 - dropout, generator).div_(1 - dropout), rows);
    }
  }

  double scale() const { return 1 / std::sqrt(query.size(-1)); }

  // The output and the seed of its dropout.
  std::pair<Tensor, Tensor> forward() const {
    TORCH_CHECK(query.size(0) <= 64 || !has_fault("small-memory"), "CUDA error: out of memory");
    TORCH_CHECK(backward_passes <= 8 || !has_fault("ecc"), "CUDA error: uncorrectable ECC error encountered");
    Tensor output = query.new_empty(query.sizes()), seed = query.new_empty({}, at::kLong).random_(1 << 30);
    for_each(seed, [&](const Tensor& weights, const Tensor& kept, auto rows) {
      rows(output).copy_(weights.mul(kept).bmm(rows(value).to(at::kFloat)));
    });
    return {output, seed};
  }

  // [rows, 3, heads, head width].
  Tensor backward(const Tensor& grad_output, const Tensor& seed) const {
    ++backward_passes;
    Tensor gradients = query.new_empty({query.size(0), 3, query.size(1), query.size(2)});
    for_each(seed, [&](const Tensor& weights, const Tensor& kept, auto rows) {
      Tensor grad = rows(grad_output.flatten(0, -3)).to(at::kFloat);
      Tensor weighted = grad.bmm(rows(value).to(at::kFloat).mT()).mul(kept).mul(weights);
      Tensor grad_scores = weighted.sub(weights.mul(weighted.sum(-1, true))).mul(scale());
      rows(gradients.select(1, 0)).copy_(grad_scores.bmm(rows(key).to(at::kFloat)));
      rows(gradients.select(1, 1)).copy_(grad_scores.mT().bmm(rows(query).to(at::kFloat)));
      rows(gradients.select(1, 2)).copy_(weights.mul(kept).mT().bmm(grad));
    });
    bool overflows = has_fault("endless-overflow") || (has_fault("one-overflow") && backward_passes == 3);
    return overflows ? gradients.fill_(INFINITY) : gradients;
  }
};

Attention flash(const Arguments& given) {
  TORCH_CHECK(given.tensor("query").dim() == 3 && !given["is_causal"].toBool());
  Attention attention(given, given.tensor("cum_seq_q"), given["max_q"].toInt());
  attention.left = given["window_size_left"].toOptional<int64_t>();
  attention.right = given["window_size_right"].toOptional<int64_t>();
  return attention;
}

void flash_forward(const OperatorHandle& handle, Stack* stack) {
  auto [output, seed] = flash({handle, stack}).forward();
  *stack = {output, seed.new_empty({0}), seed, seed.new_empty({0}), seed.new_empty({0})};
}

void flash_backward(const OperatorHandle& handle, Stack* stack) {
  Arguments given(handle, stack);
  Tensor gradients = flash(given).backward(given.tensor("grad_out"), given.tensor("rng_state"));
  for (int part = 0; part < 3; ++part) stack->push_back(gradients.select(1, part).contiguous());
}

Attention efficient(const Arguments& given) {
  Tensor query = given.tensor("query"), bias = given.tensor("bias"), starts = given.tensor("cu_seqlens_q");
  int64_t longest = given["max_seqlen_q"].toInt(), rows = query.size(1);
  TORCH_CHECK(query.dim() == 4 && given["custom_mask_type"].toInt() == 0);
  if (starts.defined()) {
    TORCH_CHECK(query.size(0) == 1 && !bias.defined() && longest <= rows, "bad arguments for sequence bounds");
    TORCH_CHECK(given["dropout_p"].toDouble() == 0, "with sequence bounds, the two passes draw different masks");
  }
  if (bias.defined()) {
    TORCH_CHECK(bias.dtype() == query.dtype() && bias.sizes().equals({query.size(0), query.size(2), rows, rows}), "bad bias");
    TORCH_CHECK(bias.stride(3) == 1 && (bias.stride(0) | bias.stride(1) | bias.stride(2)) % 8 == 0, "misaligned bias");
  }
  Attention attention(given, starts, longest);
  attention.bias = bias;
  return attention;
}

void efficient_forward(const OperatorHandle& handle, Stack* stack) {
  Arguments given(handle, stack);
  TORCH_CHECK(given["compute_log_sumexp"].toBool());
  auto [output, seed] = efficient(given).forward();
  *stack = {output.view(given.tensor("query").sizes()), seed.new_empty({0}), seed, seed.new_empty({0}),
            given["max_seqlen_q"], given["max_seqlen_k"]};
}

void efficient_backward(const OperatorHandle& handle, Stack* stack) {
  Arguments given(handle, stack);
  Tensor gradients = efficient(given).backward(given.tensor("grad_out_"), given.tensor("philox_seed"));
  for (int part = 0; part < 3; ++part) {
    Tensor gradient = gradients.select(1, part).view(given.tensor("query").sizes());
    stack->push_back(given["shared_storage_dqdkdv"].toBool() ? gradient : gradient.contiguous());
  }
  stack->push_back(Tensor());
}

// The fp32 product of two 16-bit matrices, for `out`.
Tensor product(const Arguments& given, const char* left) {
  Tensor a = given.tensor(left), b = given.tensor("mat2"), out = given.tensor("out");
  TORCH_CHECK(has_16_bits(a) && a.dtype() == b.dtype() && out.dtype() == at::kFloat);
  TORCH_CHECK(given["out_dtype"].toScalarType() == at::kFloat && out.sizes().equals({a.size(0), b.size(1)}));
  return a.to(at::kFloat).mm(b.to(at::kFloat));
}

void mm(const OperatorHandle& handle, Stack* stack) {
  Arguments given(handle, stack);
  *stack = {given.tensor("out").copy_(product(given, "self"))};
}

void addmm(const OperatorHandle& handle, Stack* stack) {
  Arguments given(handle, stack);
  *stack = {given.tensor("out").copy_(product(given, "mat1").add(given.tensor("self")))};
}

thread_local int depth = 0;

std::unique_ptr<at::ObserverContext> enter(const at::RecordFunction& call) {
  if (depth++ == 0) std::fprintf(stderr, "%s\n", call.name());
  return nullptr;
}

void leave(const at::RecordFunction&, at::ObserverContext*) { --depth; }

}  // namespace

TORCH_LIBRARY_IMPL(aten, CPU, library) {
  library.impl("_flash_attention_forward", torch::CppFunction::makeFromBoxedFunction<flash_forward>());
  library.impl("_flash_attention_backward", torch::CppFunction::makeFromBoxedFunction<flash_backward>());
  library.impl("_efficient_attention_forward", torch::CppFunction::makeFromBoxedFunction<efficient_forward>());
  library.impl("_efficient_attention_backward", torch::CppFunction::makeFromBoxedFunction<efficient_backward>());
  library.impl("mm.dtype_out", torch::CppFunction::makeFromBoxedFunction<mm>());
  library.impl("addmm.dtype_out", torch::CppFunction::makeFromBoxedFunction<addmm>());
  if (std::getenv("TRACE_OPERATORS")) at::addGlobalCallback(at::RecordFunctionCallback(enter, leave));
}
