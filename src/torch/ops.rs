//! libtorch operators that tch has no binding for.

use std::ffi::{CStr, c_char, c_void};
use std::ops::Range;
use std::ptr;
use std::sync::LazyLock;

use anyhow::Result;
use tch::{Device, Kind, Tensor};

use super::{check, has_gpu_libraries};

type In = *const c_void;
type Out = *mut *mut c_void;

/// tch's own pointer type is in torch-sys, which build.rs needs medspan not to depend on.
fn raw(tensor: &Tensor) -> In {
    tensor.as_ptr().cast()
}

unsafe extern "C" {
    fn medspan_onednn_matmul(left: In, right: In, out: In, beta: f32) -> *mut c_char;
    fn medspan_onednn_linear(
        out: Out,
        input: In,
        weight: In,
        bias: In,
        then: *const c_char,
        algorithm: *const c_char,
    ) -> *mut c_char;
    fn medspan_copy_async(to: In, from: In) -> *mut c_char;
    fn medspan_forbid_tf32() -> *mut c_char;
    fn medspan_adamw(
        buffers: &[In; 4],
        ranges: *const [i64; 2],
        count: usize,
        step: In,
        rate: In,
        betas: &[f64; 2],
        decay: f64,
        epsilon: f64,
        divisor: In,
        skip: In,
    ) -> *mut c_char;
    fn medspan_efficient_attention(
        out: Out,
        query: In,
        key: In,
        value: In,
        bias: In,
        bounds: In,
        longest: i64,
        dropout: f64,
    ) -> *mut c_char;
    fn medspan_layer_norm_backward(
        out: Out,
        gradient: In,
        input: In,
        mean: In,
        rstd: In,
        weight: In,
        bias: In,
    ) -> *mut c_char;
    fn medspan_flash_attention(
        out: Out,
        query: In,
        key: In,
        value: In,
        bounds: In,
        longest: i64,
        dropout: f64,
        window: *const i64,
    ) -> *mut c_char;
}

/// libtorch sends fp32 products to MKL, which leaves AVX-512 unused on AMD processors and runs at
/// half of oneDNN's rate there. Its entry to oneDNN accepts only processors with AVX-512, and only
/// if `ONEDNN_MAX_CPU_ISA` allows that.
static ONEDNN: LazyLock<bool> = LazyLock::new(|| {
    #[cfg(target_arch = "x86_64")]
    let wide = is_x86_feature_detected!("avx512bw")
        && is_x86_feature_detected!("avx512vl")
        && is_x86_feature_detected!("avx512dq");
    #[cfg(not(target_arch = "x86_64"))]
    let wide = false;
    let zeros = || Tensor::f_zeros([2, 2], (Kind::Float, Device::Cpu));
    let accepts = || onednn_matmul(&zeros()?, &zeros()?, &zeros()?, false);
    wide && accepts().is_ok()
});

pub fn uses_onednn(tensor: &Tensor) -> bool {
    tensor.device() == Device::Cpu && tensor.kind() == Kind::Float && *ONEDNN
}

/// Makes fp32 products on GPUs use all 24 bits. Some containers ask libtorch for TF32's 11 by a variable.
pub fn forbid_tf32() -> Result<()> {
    // SAFETY: the binding takes nothing.
    unsafe { check(medspan_forbid_tf32()) }
}

/// Sets `out` to `left × right`, or adds that to it. An fp32 `out` may have factors of 16 bits.
pub fn matmul_into(out: &Tensor, left: &Tensor, right: &Tensor, add: bool) -> Result<()> {
    if out.kind() != left.kind() {
        return widening_matmul_into(out, left, right, add);
    } else if uses_onednn(out) {
        return onednn_matmul(out, left, right, add);
    }
    let _ = if add { out.shallow_clone().f_addmm_(left, right)? } else { left.f_mm_out(out, right)? };
    Ok(())
}

fn onednn_matmul(out: &Tensor, left: &Tensor, right: &Tensor, add: bool) -> Result<()> {
    // SAFETY: the tensors outlive the call.
    unsafe { check(medspan_onednn_matmul(raw(left), raw(right), raw(out), add.into())) }
}

/// cuBLAS sums in fp32, and can write that sum as it is. A CPU has no such kernel.
fn widening_matmul_into(out: &Tensor, left: &Tensor, right: &Tensor, add: bool) -> Result<()> {
    if has_gpu_libraries(out.device()) {
        let _ = match add {
            true => out.f_addmm_dtype_out(out, left, right, Kind::Float)?,
            false => left.f_mm_dtype_out(out, right, Kind::Float)?,
        };
    } else if left.kind() == Kind::Half {
        // A product that is rounded to fp16 could overflow.
        matmul_into(out, &left.f_to_kind(Kind::Float)?, &right.f_to_kind(Kind::Float)?, add)?;
    } else if add {
        let _ = out.shallow_clone().f_add_(&matmul(left, right)?)?;
    } else {
        out.shallow_clone().f_copy_(&matmul(left, right)?)?;
    }
    Ok(())
}

pub fn matmul(left: &Tensor, right: &Tensor) -> Result<Tensor> {
    let out = Tensor::f_empty([left.size()[0], right.size()[1]], (left.kind(), left.device()))?;
    matmul_into(&out, left, right, false)?;
    Ok(out)
}

/// `input × weightᵀ + bias`.
pub fn linear(input: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    match uses_onednn(input) {
        true => onednn_linear(input, weight, bias, [c"none", c""]),
        false => Ok(input.f_linear(weight, bias)?),
    }
}

/// [`linear`] fused with an activation, given by its name and algorithm in libtorch.
pub fn onednn_linear(
    input: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    then: [&CStr; 2],
) -> Result<Tensor> {
    let ([name, algorithm], bias) = (then.map(CStr::as_ptr), bias.map_or(ptr::null(), raw));
    // SAFETY: the tensors and strings outlive the call. The binding accepts a null bias, and returns one tensor.
    let [output] = unsafe {
        returned(|out| medspan_onednn_linear(out, raw(input), raw(weight), bias, name, algorithm))?
    };
    Ok(output)
}

/// Copies `values` into `to` without waiting for the GPU that holds it.
pub fn upload(to: &Tensor, values: &[i64]) -> Result<()> {
    let from = Tensor::f_from_slice(values)?;
    // SAFETY: the tensors outlive the call.
    unsafe { check(medspan_copy_async(raw(to), raw(&from))) }
}

/// One fused AdamW update. The scalars are one-element fp32 tensors on the weights' device.
pub struct AdamW<'a> {
    /// Counts from 1.
    pub step: &'a Tensor,
    pub rate: &'a Tensor,
    /// Divides the gradients first.
    pub divisor: Option<&'a Tensor>,
    /// Nothing changes if this is 1.
    pub skip: Option<&'a Tensor>,
    pub betas: [f64; 2],
    pub decay: f64,
    pub epsilon: f64,
}

impl AdamW<'_> {
    /// Updates `ranges` of the weights, the gradients and the two moments, which are flat.
    pub fn apply(&self, buffers: [&Tensor; 4], ranges: &[Range<usize>]) -> Result<()> {
        let Self { step, rate, divisor, skip, betas, decay, epsilon } = *self;
        let (buffers, [step, rate]) = (buffers.map(raw), [step, rate].map(raw));
        let [divisor, skip] = [divisor, skip].map(|tensor| tensor.map_or(ptr::null(), raw));
        let ranges = Vec::from_iter(ranges.iter().map(|range| [range.start as i64, range.end as i64]));
        let (first, count) = (ranges.as_ptr(), ranges.len());
        // SAFETY: the tensors and ranges outlive the call, and the binding accepts the last two as null.
        unsafe {
            check(medspan_adamw(&buffers, first, count, step, rate, &betas, decay, epsilon, divisor, skip))
        }
    }
}

/// The gradients of LayerNorm's input, weight and bias. Without a bias, the last is undefined.
pub fn layer_norm_backward(
    gradient: &Tensor,
    input: &Tensor,
    [mean, rstd]: [&Tensor; 2],
    weight: &Tensor,
    bias: Option<&Tensor>,
) -> Result<[Tensor; 3]> {
    let [gradient, input, mean, rstd, weight] = [gradient, input, mean, rstd, weight].map(raw);
    let bias = bias.map_or(ptr::null(), raw);
    // SAFETY: the tensors outlive the call. The binding accepts a null bias, and returns three.
    unsafe { returned(|out| medspan_layer_norm_backward(out, gradient, input, mean, rstd, weight, bias)) }
}

/// Variable-length flash attention over [subtokens, heads, head width] inputs and int32 `bounds`.
///
/// A `window` is the greatest distance attended to. Returns the output, and the three tensors that its backward pass asks for.
pub fn flash_attention(
    inputs: &[Tensor; 3],
    bounds: &Tensor,
    longest: i64,
    dropout: f64,
    window: Option<i64>,
) -> Result<[Tensor; 4]> {
    let ([query, key, value], window) =
        (inputs.each_ref().map(raw), window.as_ref().map_or(ptr::null(), ptr::from_ref));
    // SAFETY: the tensors and window outlive the call. The binding accepts a null window, and returns four.
    unsafe {
        returned(|out| medspan_flash_attention(out, query, key, value, raw(bounds), longest, dropout, window))
    }
}

/// Memory-efficient attention over [batch, rows, heads, head width] inputs.
pub struct EfficientAttention {
    /// [batch, heads, rows, rows], added to the scores.
    pub bias: Option<Tensor>,
    /// In int32, where each sequence of a batch of one starts, and then the number of rows.
    pub bounds: Option<Tensor>,
    pub longest: i64,
    pub dropout: f64,
}

impl EfficientAttention {
    /// The output, and the three tensors that the backward pass asks for.
    pub fn forward(&self, inputs: &[Tensor; 3]) -> Result<[Tensor; 4]> {
        let ([query, key, value], Self { longest, dropout, .. }) = (inputs.each_ref().map(raw), self);
        let [bias, bounds] =
            [&self.bias, &self.bounds].map(|tensor| tensor.as_ref().map_or(ptr::null(), raw));
        // SAFETY: the tensors outlive the call. The binding accepts a null bias and bounds, and returns four.
        unsafe {
            returned(|out| {
                medspan_efficient_attention(out, query, key, value, bias, bounds, *longest, *dropout)
            })
        }
    }

    /// The inputs' gradients side by side, as [batch, rows, 3 × width].
    pub fn backward(
        &self,
        grad_output: &Tensor,
        [query, key, value]: &[Tensor; 3],
        [output, logsumexp, seed, offset]: &[Tensor; 4],
    ) -> Result<Tensor> {
        let (is_causal, bias_has_gradient, shares_storage) = (0, false, true);
        let (grad_query, ..) = Tensor::f_internal_efficient_attention_backward(
            grad_output,
            query,
            key,
            value,
            self.bias.as_ref(),
            output,
            self.bounds.as_ref(),
            self.bounds.as_ref(),
            self.longest,
            self.longest,
            logsumexp,
            self.dropout,
            seed,
            offset,
            is_causal,
            bias_has_gradient,
            None,
            None,
            None,
            shares_storage,
        )?;
        let (batch, rows, heads, head_width) = query.size4()?;
        let columns = 3 * heads * head_width;
        Ok(grad_query.f_as_strided([batch, rows, columns], [rows * columns, columns, 1], None)?)
    }
}

/// # Safety
///
/// `binding` must return an error message, or else write `N` pointers to new tensors.
unsafe fn returned<const N: usize>(binding: impl FnOnce(Out) -> *mut c_char) -> Result<[Tensor; N]> {
    let mut out = [ptr::null_mut(); N];
    // SAFETY: as the caller promises.
    unsafe {
        check(binding(out.as_mut_ptr()))?;
        Ok(out.map(|tensor| Tensor::from_ptr(tensor.cast())))
    }
}
