//! What an error of libtorch means. tch keeps only an exception's text, so that is what is read.

/// libtorch's allocators say the first two. CUDA and cuBLAS say the others when memory for a kernel's
/// code or a library's handle runs out.
const OUT_OF_MEMORY: [&str; 5] = [
    "CUDA out of memory",
    "CPU out of memory",
    "CUDA error: out of memory",
    "CUDA driver error: out of memory",
    "CUBLAS_STATUS_ALLOC_FAILED",
];

/// How libtorch begins every failure of CUDA's runtime, its driver and cuBLAS.
const CUDA_FAILURES: [&str; 3] = ["CUDA error: ", "CUDA driver error: ", "CUDA out of memory"];

fn mentions(error: &anyhow::Error, reports: &[&str]) -> bool {
    error.chain().any(|cause| reports.iter().any(|report| cause.to_string().contains(report)))
}

/// Whether `error` says that some work did not fit in its device's memory.
pub fn is_out_of_memory(error: &anyhow::Error) -> bool {
    mentions(error, &OUT_OF_MEMORY)
}

/// Whether `error` comes from a GPU that is broken, lost or full, so that another GPU may succeed.
///
/// A model that is too large for any GPU also fills this one. Only trying another tells the two apart.
pub fn is_device_fault(error: &anyhow::Error) -> bool {
    mentions(error, &CUDA_FAILURES)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_are_told_apart_by_their_text() {
        for (text, is_full, is_the_gpus) in [
            ("CUDA out of memory. Tried to allocate 20.00 MiB", true, true),
            ("CUDA error: out of memory", true, true),
            ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`", true, true),
            ("CUDA error: uncorrectable ECC error encountered", false, true),
            ("CUDA error: unspecified launch failure", false, true),
            ("CPU out of memory: cannot allocate 64 bytes", true, false),
            ("the loss is NaN at step 3; try a lower learning rate", false, false),
        ] {
            let error = anyhow::anyhow!(text).context("while working on a");
            assert_eq!((is_out_of_memory(&error), is_device_fault(&error)), (is_full, is_the_gpus), "{text}");
        }
    }
}
