//! Compiles the C++ bindings to libtorch, and lets the binary find libtorch with no environment set.
//!
//! It also says how to get what is missing. For that, medspan must not depend on torch-sys directly:
//! Cargo would then run this only after torch-sys had been built, or never.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

const TORCH_VERSION: &str = "2.11.0";

fn main() {
    #[cfg(feature = "mpi")]
    if !has_mpi() {
        println!(
            "cargo::error=medspan cannot find MPI or its header. Load your cluster's MPI module so that `mpicc` is on the \
             path, or on Debian run `apt-get install libopenmpi-dev openmpi-bin libclang-dev`. For one GPU \
             or one CPU process, build without MPI by adding `--no-default-features`."
        );
    }
    let root = &libtorch().unwrap_or_else(|problem| {
        fail(&format!(
            "medspan needs libtorch {TORCH_VERSION}, but {problem}. In a Python environment, run `pip install \
             torch=={TORCH_VERSION} 'nvidia-cuda-crt==13.0.*'`, and then build with LIBTORCH_USE_PYTORCH=1, or \
             with LIBTORCH set to its `torch` folder. In a checkout of medspan, `make` does this."
        ))
    });
    let lib = root.join("lib");
    println!("cargo::rerun-if-changed=src/torch/shim");

    let mut shim = cc::Build::new();
    shim.cpp(true).std("c++17").opt_level(1).flag("-fopenmp").flag("-isystem").flag(root.join("include"));
    let cuda = lib.join("libtorch_cuda.so").exists();
    let mut cuda_shim = shim.clone();
    if cuda {
        cuda_shim.define("MEDSPAN_CUDA", None);
        for folder in cuda_headers(root) {
            cuda_shim.flag("-isystem").flag(folder);
        }
    }
    let cuda_objects = cuda_shim.file("src/torch/shim/cuda.cpp").compile_intermediates();
    if cfg!(feature = "weak-cuda") {
        cuda_objects.iter().for_each(|object| weaken(object));
    }
    shim.file("src/torch/shim/ops.cpp").file("src/torch/shim/guest.cpp");
    shim.objects(cuda_objects).compile("medspan_shim");

    // The bindings call into these, which is what stops the linker from dropping them, unless the calls are weak.
    if cuda {
        println!("cargo::rustc-link-lib=torch_cuda");
        println!("cargo::rustc-link-lib=c10_cuda");
    }
    println!("cargo::rustc-env=MEDSPAN_LIBTORCH={}", root.display());
    println!("cargo::rustc-link-lib=gomp");
    println!("cargo::rustc-link-arg=-Wl,-rpath,{}", lib.display());
    println!("cargo::metadata=libtorch_lib={}", lib.display());
}

/// Makes all that `object` calls in libtorch optional, so that the result loads without libtorch's CUDA half.
fn weaken(object: &Path) {
    // These match the mangled names in the namespaces `at` and `c10`.
    let symbols =
        ["--wildcard", "--weaken-symbol=_Z*N2at*", "--weaken-symbol=_Z*NK2at*", "--weaken-symbol=_Z*3c10*"];
    if !Command::new("objcopy").args(symbols).arg(object).status().is_ok_and(|status| status.success()) {
        fail("medspan's wheel needs `objcopy`, from binutils, which is missing or failed.");
    }
}

/// MPI's runtime package has an `mpicc` too, but no header.
#[cfg(feature = "mpi")]
fn has_mpi() -> bool {
    let Ok(mpi) = build_probe_mpi::probe() else { return false };
    let source = Path::new(&std::env::var_os("OUT_DIR").expect("Cargo sets it")).join("probe.c");
    std::fs::write(&source, "#include <mpi.h>\n").expect("OUT_DIR is writable");
    let mut probe = cc::Build::new();
    if let Some(mpicc) = mpi.mpicc {
        probe.compiler(mpicc);
    }
    probe
        .includes(mpi.include_paths)
        .file(source)
        .cargo_metadata(false)
        .cargo_warnings(false)
        .try_expand()
        .is_ok()
}

fn fail(message: &str) -> ! {
    println!("cargo::error={message}");
    std::process::exit(0)
}

fn variable(name: &str) -> Option<OsString> {
    println!("cargo::rerun-if-env-changed={name}");
    std::env::var_os(name)
}

/// The libtorch that torch-sys takes: Python's if asked, then LIBTORCH, then the system's.
fn libtorch() -> Result<PathBuf, String> {
    let root: PathBuf = if variable("LIBTORCH_USE_PYTORCH").is_some() {
        let script = "import torch; print(torch.__path__[0])";
        let output = Command::new("python3").args(["-c", script]).output().ok();
        let output = output.filter(|output| output.status.success()).ok_or("python3 cannot import torch")?;
        String::from_utf8_lossy(&output.stdout).trim_end().into()
    } else if let Some(folder) = variable("LIBTORCH") {
        folder.into()
    } else {
        Path::new("/usr/lib/libtorch.so").exists().then_some("/usr").ok_or("LIBTORCH is not set")?.into()
    };
    let found = root.canonicalize().ok().filter(|root| root.join("lib/libtorch.so").exists());
    let root = found.ok_or_else(|| format!("{} has no lib/libtorch.so", root.display()))?;
    // torch-sys checks the version by a file that pip's package lacks, and then fails in C++.
    let header = std::fs::read_to_string(root.join("include/torch/headeronly/version.h")).unwrap_or_default();
    if !header.contains(&format!("\"{TORCH_VERSION}\""))
        && variable("LIBTORCH_BYPASS_VERSION_CHECK").is_none()
    {
        return Err(format!("{} is another version, or has no headers", root.display()));
    }
    Ok(root)
}

/// The header folders of the NVIDIA packages that pip puts beside PyTorch, and of a CUDA toolkit.
fn cuda_headers(torch: &Path) -> Vec<PathBuf> {
    let packages = torch.with_file_name("nvidia").read_dir().into_iter().flatten().flatten();
    let toolkit = variable("CUDA_HOME").map_or_else(|| "/usr/local/cuda".into(), PathBuf::from);
    let roots = packages.map(|package| package.path()).chain([toolkit]);
    let folders: Vec<PathBuf> = roots.map(|root| root.join("include")).filter(|path| path.is_dir()).collect();
    if !folders.iter().any(|folder| folder.join("crt/host_defines.h").exists()) {
        fail(
            "this libtorch has CUDA, but CUDA's headers are missing. Beside PyTorch, run \
             `pip install 'nvidia-cuda-crt==13.0.*'` (for a CUDA 12 build: nvidia-cuda-nvcc-cu12), \
             or set CUDA_HOME to a CUDA toolkit.",
        );
    }
    folders
}
