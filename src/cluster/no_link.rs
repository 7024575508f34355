//! Stands in for `link.rs` in a build without MPI, where no session or link can exist.

use std::convert::Infallible;

use anyhow::Result;

use crate::diagnostic::Diagnostic;

pub(super) enum Session {}

impl Session {
    pub fn start() -> Result<Self> {
        let problem =
            Diagnostic::new("this medspan was built without MPI, but was launched on several ranks");
        Err(problem.help("run it without a launcher, or build it with the default features").into())
    }

    pub fn world(&self) -> Link {
        match *self {}
    }

    pub fn abort(&self) -> ! {
        match *self {}
    }
}

/// The private field keeps the compiler from calling the code that uses a link unreachable.
pub(super) struct Link(Infallible);

impl Link {
    pub fn rank(&self) -> usize {
        match self.0 {}
    }

    pub fn size(&self) -> usize {
        match self.0 {}
    }

    pub fn split(&self, _: usize) -> Self {
        match self.0 {}
    }

    pub fn subgroup(&self, _: &[usize]) -> Self {
        match self.0 {}
    }

    pub fn gather(&self, _: &[u8]) -> Result<Vec<Vec<u8>>> {
        match self.0 {}
    }

    pub fn scatter(&self, _: Vec<Vec<u8>>) -> Vec<u8> {
        match self.0 {}
    }

    pub fn sum_own_slice(&self, _: &mut [f32]) {
        match self.0 {}
    }

    pub fn share_slices(&self, _: &mut [u8]) {
        match self.0 {}
    }

    pub fn sum(&self, _: &mut [f32]) {
        match self.0 {}
    }
}
