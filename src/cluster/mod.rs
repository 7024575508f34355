//! Ranks: how they start, form groups, exchange data, pick devices, and notice trouble.
//!
//! Every rank of a group must make the same collective calls in the same order. A group of one is
//! an ordinary group whose collectives return at once.

mod cores;
mod exchange;
mod group;
mod interrupt;
mod launch;
#[cfg_attr(not(feature = "mpi"), path = "no_link.rs")]
mod link;
mod place;
mod watchdog;

pub use exchange::{Buckets, Exchange};
pub use group::{Group, GroupError, host};
pub use interrupt::Interrupt;
pub use launch::{Reported, launch};
pub use place::{DeviceChoice, Place, Seat};
pub use watchdog::{Watchdog, watched};
