//! Ranks: how they start, form groups, exchange data, pick devices, and notice trouble.
//!
//! Every rank of a group must make the same collective calls in the same order. A group of one is
//! an ordinary group whose collectives return at once.

mod cores;
mod exchange;
mod group;
mod heartbeat;
mod interrupt;
mod launch;
mod link;
mod mpi;
mod place;
mod shards;
mod watchdog;

pub use exchange::Exchange;
pub use group::{Group, GroupError, host};
pub use heartbeat::{cancel_on, watched};
pub use interrupt::Interrupt;
pub use launch::{Reported, launch, launcher_mixes_streams};
pub use place::{DeviceChoice, Place, Seat};
pub use shards::{Buckets, Shards};
pub use watchdog::Watchdog;
