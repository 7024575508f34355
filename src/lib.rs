//! medspan turns one TOML manifest into fine-tuned span taggers, ensembles and results tables.
//!
//! The `medspan` command does the training. This library finds mentions with what it exports, or with
//! any BERT-family token classifier of Transformers.
//!
//! ```
//! use medspan::{Device, Model};
//!
//! # fn main() -> anyhow::Result<()> {
//! # let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/models/bert");
//! let model = Model::load(folder, Device::Auto)?;
//! let texts = ["Advil, then zinc", "just tired"];
//! for (text, found) in texts.iter().zip(model.predict(&texts)?) {
//!     for (mention, confidence) in found {
//!         println!("{:?} is a {} ({confidence:.2})", mention.span.of(text), mention.label);
//!     }
//! }
//! # Ok(())
//! # }
//! ```
//!
//! The API is the items on this page. The hidden modules serve the command and its tests, and may change
//! in any release.
//!
//! # Finding libtorch at run time
//!
//! Cargo does not pass a library's rpath on to the programs that use it. Either put libtorch's `lib`
//! folder in `LD_LIBRARY_PATH`, or give your program this `build.rs`:
//!
//! ```no_run
//! fn main() {
//!     let folder = std::env::var("DEP_MEDSPAN_LIBTORCH_LIB").unwrap();
//!     println!("cargo::rustc-link-arg=-Wl,-rpath,{folder}");
//! }
//! ```

#![allow(clippy::needless_doctest_main)]

#[doc(inline)]
pub use corpus::{CharSpan, Mention};
#[doc(inline)]
pub use predict::{Device, Model};

#[doc(hidden)]
pub mod atomic;
#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod cluster;
#[doc(hidden)]
pub mod coordinator;
#[doc(hidden)]
pub mod corpus;
mod diagnostic;
#[doc(hidden)]
pub mod digest;
mod doctor;
#[doc(hidden)]
pub mod embed;
#[doc(hidden)]
pub mod ensemble;
#[doc(hidden)]
pub mod evaluation;
mod lock;
#[doc(hidden)]
pub mod manifest;
#[doc(hidden)]
pub mod model;
mod optim;
mod predict;
#[doc(hidden)]
pub mod pretrained;
#[doc(hidden)]
pub mod report;
#[doc(hidden)]
pub mod score;
#[doc(hidden)]
pub mod selection;
#[doc(hidden)]
pub mod store;
#[doc(hidden)]
pub mod text;
#[doc(hidden)]
pub mod torch;
#[doc(hidden)]
pub mod train;
