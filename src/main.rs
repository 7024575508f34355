//! The `medspan` command.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[path = "torch/startup.rs"]
mod startup;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    medspan::cli::main(std::env::args_os())
}
