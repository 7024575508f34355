//! All that a run is given.

use std::path::Path;

use tch::Device;

use super::examples::Example;
use super::step::StepOptions;
use crate::cluster::{Exchange, Interrupt};
use crate::corpus::Lexicon;
use crate::manifest::Settings;
use crate::pretrained::Pretrained;
use crate::text::{Preprocessor, TagSet};

/// What to train, and where.
pub struct Training<'a> {
    pub settings: &'a Settings,
    pub base: &'a Pretrained,
    /// A trained run of the same base, whose weights this one starts from.
    pub init: Option<&'a Pretrained>,
    pub tags: &'a TagSet,
    pub examples: Vec<Example<'a>>,
    pub validation: Vec<Example<'a>>,
    /// In the other texts that the finished run will predict, for the time left.
    pub predicted_subtokens: usize,
    /// Encodes texts that the corpus lacks, such as those whose mentions have been swapped.
    pub preprocessor: &'a Preprocessor,
    pub lexicon: Option<&'a Lexicon>,
    /// The run pauses after this many epochs, if it has more.
    pub pause_after: usize,
    pub resume_file: &'a Path,
    pub device: Device,
    pub options: StepOptions,
    pub exchange: &'a Exchange,
    pub interrupt: &'a Interrupt,
}
