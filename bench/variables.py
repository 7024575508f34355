"""Environment variables that change how a side runs."""

# glibc then keeps freed blocks in the process, as medspan has it do, and does not fault them in again at every step.
KEEP_FREED_MEMORY = {"GLIBC_TUNABLES": "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=0x1000000000"}
# oneDNN, MKL and libtorch's own kernels then act as on a processor with nothing newer than AVX2.
ONLY_AVX2 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}
