//! Makes the extension need `libtorch.so`, which defines nothing and so would be dropped.
//!
//! In PyTorch's CUDA packages that library leads to CUDA and NCCL, and in the CPU-only one it does not. The
//! extension has no rpath: `_libtorch.py` loads these libraries first, from wherever `torch` is.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg=-Wl,--push-state,--no-as-needed,-ltorch,--pop-state");
}
