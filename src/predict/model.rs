//! A model that is ready to find mentions: an exported run, ensemble or cascade, or any token classifier.

use std::cell::OnceCell;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use tch::{Cuda, Kind};

use super::ladder::widest;
use super::{Card, Head, Ladder, Readers, SecondLook};
use crate::cluster::Group;
use crate::corpus::{Mention, check_length};
use crate::ensemble::Ensemble;
use crate::manifest::Method;
use crate::model::{Compute, Tagger};
use crate::pretrained::{Pretrained, Source};
use crate::text::{
    Decoder, Input, Preprocessor, Splitting, Subtokenizer, TagSet, WordProbabilities, WordRules,
};
use crate::torch::cuda::Gpu;

/// What a [`Model`] computes on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Device {
    /// The first GPU if there is one, and otherwise the CPU.
    #[default]
    Auto,
    /// The CPU, with as many threads as `OMP_NUM_THREADS` allows.
    Cpu,
    /// The GPU of this number, from 0.
    Cuda(usize),
}

impl Device {
    pub(crate) fn resolve(self) -> Result<tch::Device> {
        let index = match self {
            Self::Cuda(index) => index,
            Self::Auto if Cuda::is_available() => 0,
            Self::Auto | Self::Cpu => return Ok(tch::Device::Cpu),
        };
        let count = Cuda::device_count() as usize;
        ensure!(index < count, "there is no GPU {index}: libtorch finds {count}");
        // Without a call into libtorch's CUDA half, a program's linker drops it and no GPU is ever found.
        Ok(tch::Device::Cuda(Gpu::at(index)?.index))
    }
}

/// Finds mentions in texts. It can be moved to another thread, but not shared between threads.
pub struct Model {
    ensemble: Ensemble<Voter>,
    is_fp32: bool,
    pub(crate) tags: TagSet,
    pub(super) device: tch::Device,
}

/// The classifiers whose mean makes one decision: all of a weighted mean, one member of a vote, or a screen.
struct Voter {
    mean: Ensemble<Classifier>,
    /// What a screen passes a text at.
    screens_at: Option<f32>,
}

/// One token classifier, with all that it needs to read texts.
struct Classifier {
    preprocessor: Preprocessor,
    tagger: Tagger,
    head: Head,
    /// Made when it is first needed.
    ladder: OnceCell<Ladder>,
}

impl Model {
    /// Loads what `medspan export` wrote, or any BERT-family token classifier of Transformers.
    ///
    /// `model` is a folder, or else a name on the Hugging Face hub with an optional `@revision`.
    pub fn load(model: impl AsRef<Path>, device: Device) -> Result<Self> {
        Self::load_on(&model.as_ref().to_string_lossy(), device.resolve()?)
    }

    pub(crate) fn load_on(model: &str, device: tch::Device) -> Result<Self> {
        let mut source = Source::find(model, Path::new(""))?;
        match Card::read(&mut source)? {
            Some(Card::Ensemble(folders)) => {
                // An open repository holds a lock that its members would wait for.
                drop(source);
                Self::of_runs(&folders.try_map(|folder| Ok((model.to_owned(), folder.clone())))?, device)
            }
            card => Ok(Self::new(Ensemble::mean([Classifier::load(model, source, card, device)?]), device)),
        }
    }

    /// Combines taggers that medspan trained. Each is a folder or hub name, and a folder inside that.
    pub(crate) fn of_runs(runs: &Ensemble<(String, String)>, device: tch::Device) -> Result<Self> {
        let load = |(root, folder): &(String, String)| {
            let name = Path::new(root).join(folder).display().to_string();
            let mut source = Source::find(root, Path::new(""))?.inside(folder);
            let card = Card::read(&mut source)?;
            let is_run = matches!(card, Some(Card::Tagger { .. }));
            ensure!(is_run, "the member {name} is missing, or has no medspan.json of a single run");
            Classifier::load(&name, source, card, device)
        };
        Ok(Self::new(runs.try_map(load)?, device))
    }

    fn new(ensemble: Ensemble<Classifier>, device: tch::Device) -> Self {
        let labels = ensemble.weighted().flat_map(|(_, member)| member.head.tags.labels());
        let tags = TagSet::new(labels.map(String::as_str));
        let Ensemble { method, members, threshold, screen, screen_threshold } = ensemble;
        let voter =
            |members| Voter { mean: Ensemble { members, threshold, ..Ensemble::mean([]) }, screens_at: None };
        let voters = match method {
            Method::Vote => members.into_iter().map(|member| (member.weight, voter(vec![member]))).collect(),
            Method::Mean | Method::Weighted => vec![(1.0, voter(members))],
        };
        let screen =
            screen.map(|screen| Voter { mean: Ensemble::mean([screen]), screens_at: Some(screen_threshold) });
        let ensemble = Ensemble { screen, screen_threshold, ..Ensemble::new(method, voters) };
        Self { tags, ensemble, is_fp32: false, device }
    }

    /// Makes it read every text in fp32.
    ///
    /// Otherwise it reads each in the device's fastest arithmetic, and again more exactly if its mentions are in
    /// doubt. That gives the same mentions several times sooner, with slightly different confidences.
    pub fn in_fp32(self) -> Self {
        Self { is_fp32: true, ..self }
    }

    pub(super) fn is_cascade(&self) -> bool {
        self.ensemble.screen.is_some()
    }

    /// The labels that its mentions can have, sorted.
    pub fn labels(&self) -> &[String] {
        self.tags.labels()
    }

    /// The mentions of each text in order, each with a confidence from 0 to 1.
    ///
    /// A text may have up to a million characters. Memory grows with the number of texts, and speed
    /// stops growing at about a thousand, so pass that many at a time.
    pub fn predict(&self, texts: &[impl AsRef<str>]) -> Result<Vec<Vec<(Mention, f32)>>> {
        self.predict_inputs(&texts.iter().map(|text| text.as_ref().into()).collect_vec())
    }

    /// As [`Self::predict`], for texts that may come with their own words.
    pub(super) fn predict_inputs(&self, texts: &[Input]) -> Result<Vec<Vec<(Mention, f32)>>> {
        texts.iter().try_for_each(|input| check_length(input.text))?;
        let all = Vec::from_iter(0..texts.len());
        self.ensemble.predict(|voter, some| voter.read(texts, some.unwrap_or(&all), self.is_fp32))
    }
}

impl Voter {
    fn read(&self, texts: &[Input], some: &[usize], is_fp32: bool) -> Result<WordProbabilities> {
        let readers = Readers { group: &Group::alone(), watch: &|_| Ok(()) };
        let ladders = self.mean.try_map(|classifier| Ok((classifier, classifier.ladder(is_fp32)?)))?;
        let read = |rung, some: &[usize]| {
            let texts = some.iter().map(|&text| texts[text]).collect_vec();
            ladders.blend(|(classifier, ladder)| {
                let encoded = classifier.preprocessor.encode(&texts)?;
                ladder.read(rung, &classifier.head, &Vec::from_iter(&encoded), &readers)
            })
        };
        let margin = |rung| {
            let margins = ladders.models().map(|(_, ladder)| ladder.margin(rung, readers.group));
            if is_fp32 { Ok(None) } else { margins.try_collect().map(widest) }
        };
        let is_in_doubt = |found: &WordProbabilities, text, margin| match self.screens_at {
            Some(threshold) => {
                let [least, most] = found.mention_probability_within(text, margin);
                least < threshold && threshold <= most
            }
            None => found.tags_are_in_doubt(text, margin),
        };
        SecondLook { margin: &margin, read: &read, is_in_doubt: &is_in_doubt }.probabilities(some)
    }
}

impl Classifier {
    fn ladder(&self, is_fp32: bool) -> Result<&Ladder> {
        if let Some(ladder) = self.ladder.get() {
            return Ok(ladder);
        }
        let ladder = match is_fp32 {
            true => Ladder::exact(&self.tagger)?,
            false => Ladder::new(&self.tagger, &self.preprocessor)?,
        };
        Ok(self.ladder.get_or_init(|| ladder))
    }

    fn load(name: &str, source: Source, card: Option<Card>, device: tch::Device) -> Result<Self> {
        let pretrained = Pretrained::in_source(name, source, None)?;
        let failed = || format!("cannot predict with {name}");
        let decoder =
            if let Some(Card::Tagger { decoder, .. }) = card { decoder } else { Decoder::default() };
        let (tagger, head) = load_tagger(&pretrained, decoder, device).with_context(failed)?;
        let longest = tagger.architecture.max_length();
        let (rules, max_length) = match card {
            Some(Card::Tagger { rules, max_length, .. }) => (rules, max_length.min(longest)),
            _ => (WordRules { words: Splitting::Punctuation, ..WordRules::default() }, longest),
        };
        Subtokenizer::require_casing(&pretrained.tokenizer_folder)?;
        let subtokenizer = Subtokenizer::load(&pretrained.tokenizer_folder)?;
        pretrained.architecture.check_vocabulary(subtokenizer.vocabulary())?;
        let preprocessor = Preprocessor::new(&rules, subtokenizer, max_length).with_context(failed)?;
        Ok(Self { preprocessor, tagger, head, ladder: OnceCell::new() })
    }
}

/// A token classifier in fp32, which makes its predictions the same on every device.
pub fn load_tagger(pretrained: &Pretrained, decoder: Decoder, device: tch::Device) -> Result<(Tagger, Head)> {
    let Some(names) = &pretrained.tag_names else {
        bail!("it is not a token classifier; fine-tune it with `medspan run` first")
    };
    let (head, weights) = (Head::from_names(names)?, pretrained.weights()?);
    let compute = Compute::new(device, Kind::Float);
    let tagger = Tagger::new(
        &pretrained.architecture,
        names.len(),
        compute,
        |_| false,
        |parameter, out| weights.read(parameter, out),
    )?;
    Ok((tagger, head.with(decoder)))
}
