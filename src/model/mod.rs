//! The one encoder, with its head: forward and backward over packed batches.
//!
//! libtorch's autograd is not used. Each operation brings its own gradient, so gradients land directly in
//! one flat buffer, in an order that lets a group exchange the first while the rest are computed.

mod attention;
mod batch;
mod compute;
mod dropout;
mod encoder;
mod gradients;
mod layout;
mod linear;
mod native;
mod operations;
mod pass;
mod positions;
mod tagger;

pub use batch::{Batch, Inputs, Sequence, Shape, cut_to_budget, smaller_budget};
pub use compute::{Compute, Kernels};
pub use dropout::DropoutMasks;
pub use gradients::Gradients;
pub use layout::Layout;
pub use tagger::{Calibration, Tagger};
