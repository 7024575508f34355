//! `medspan predict`: find mentions in a file of posts, or in one text.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::{Result, bail};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::display::Display;
use super::experiment::ManifestOptions;
use super::reading::Reading;
use super::tagging::{Tagged, own_words};
use crate::atomic;
use crate::cluster::{self, DeviceChoice, Group, Place};
use crate::corpus::{self, CharSpan, Document, Format, Mention, Posts, Survey};
use crate::diagnostic::Diagnostic;
use crate::predict::Model;
use crate::report::time;

#[derive(clap::Args)]
pub struct Predict {
    /// An exported folder, or a Transformers token classifier in a folder or on the hub
    #[arg(value_hint = clap::ValueHint::DirPath)]
    model: String,
    /// Posts in any corpus format; `-` is standard input
    #[arg(required_unless_present = "text")]
    input: Option<PathBuf>,
    /// Where to write, in the format of its extension; `-` is JSON Lines on standard output
    #[arg(short, long, value_name = "OUT", default_value = "-")]
    output: PathBuf,
    /// The output's format, if its extension does not tell it
    #[arg(long, value_name = "FORMAT")]
    to: Option<Format>,
    /// Show the mentions in this text
    #[arg(long, conflicts_with_all = ["input", "output", "to"], allow_hyphen_values = true)]
    text: Option<String>,
    /// Take MODEL as the name of a run, ensemble or cascade of this experiment, with no export
    #[arg(long, value_name = "MANIFEST")]
    manifest: Option<PathBuf>,
    #[command(flatten)]
    options: ManifestOptions,
    /// What to compute on
    #[arg(long, value_enum, default_value_t)]
    device: DeviceChoice,
    /// The arithmetic to read texts in
    #[arg(long, value_enum, default_value_t)]
    precision: Precision,
    #[command(flatten)]
    reading: Reading,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
enum Precision {
    /// The device's fastest, and again more exactly where the mentions are in doubt
    #[default]
    Auto,
    /// fp32 for every text
    Fp32,
}

/// Posts to read, and where they go.
struct Input {
    posts: Posts,
    survey: Option<Survey>,
    format: Format,
}

impl Predict {
    pub fn run(self) -> Result<()> {
        cluster::launch(|world| {
            let device = Place::take(world, self.device)?.device();
            let job = world.on_leader(|| self.input.as_ref().map(|input| self.open(input)).transpose())?;
            let model = world.leader_first(|| self.load(device))?;
            // One text is read in fp32 sooner than the faster precisions are prepared.
            let is_fp32 = self.precision == Precision::Fp32 || self.text.is_some();
            let model = if is_fp32 { model.in_fp32() } else { model };
            match (&self.text, job.flatten()) {
                (Some(text), _) => world.lead(|| show(text, &model.predict(&[text])?[0])),
                (None, Some(job)) => self.write(&model, world, job),
                (None, None) => model.predict_stream(world, std::iter::empty(), |_, _| Ok(())),
            }
        })
    }

    fn open(&self, input: &Path) -> Result<Input> {
        let sources =
            match self.manifest.as_deref().map(|manifest| self.options.open(manifest)).transpose()? {
                Some(opened) => [opened.manifest.inputs(), vec![opened.store]].concat(),
                None => vec![PathBuf::from(&self.model)],
            };
        corpus::check_not_input(&self.output, sources.iter().map(PathBuf::as_path).chain([input]))?;
        let format = self.to.map_or_else(|| Format::of_output(&self.output), Ok)?;
        if format == Format::Text {
            bail!(
                Diagnostic::new("plain text cannot hold mentions")
                    .help("write .jsonl, .tsv, .csv, .parquet or .conll")
            );
        }
        let options = self.reading.options();
        Ok(Input {
            survey: corpus::survey(input, &options)?,
            posts: corpus::stream(input, &options)?,
            format,
        })
    }

    fn load(&self, device: tch::Device) -> Result<Model> {
        let Some(manifest) = &self.manifest else { return Model::load_on(&self.model, device) };
        Model::of_runs(&self.options.open(manifest)?.stored()?.runs(&self.model)?, device)
    }

    fn write(&self, model: &Model, world: &Group, Input { posts, survey, format }: Input) -> Result<()> {
        let (total, schema) = survey.map(|survey| (survey.posts, survey.schema)).unzip();
        let to_file = !corpus::is_standard_stream(&self.output);
        let signalled = if to_file { abandon_on_signal(&self.output)? } else { Arc::default() };
        let names = model.tags.names();
        let mut tally = Tally { began: Instant::now(), total, posts: 0, mentions: 0, empty: 0 };
        let is_quiet = !to_file && cluster::launcher_mixes_streams();
        let shows_progress = !is_quiet && (to_file || !io::stdout().is_terminal());
        let mut display = shows_progress.then(|| Display::new(world.size()));
        corpus::write_to(&self.output, Some(format), |writer| {
            writer.declare_labels(model.labels());
            writer.declare_predictions(schema);
            model.predict_stream(world, posts, |post, confidences| {
                tally.add(post);
                if let Some(display) = display.as_mut().filter(|_| tally.posts.is_multiple_of(64)) {
                    display.update(tally.to_string());
                }
                if format == Format::Conll && post.words.is_some() {
                    // Input and output then agree line for line.
                    Tagged::new(post, own_words(post).unwrap_or_default(), &model.tags).write(writer, &names)
                } else {
                    writer.write(post, Some(confidences))
                }
            })?;
            // Ctrl-C also ends whatever feeds a pipe, and that must not pass for the end of the posts.
            while signalled.load(Ordering::SeqCst) {
                std::thread::park();
            }
            Ok(())
        })?;
        drop(display);
        if format == Format::Conll && tally.empty > 0 {
            tracing::warn!("texts left out because they have no words: {}", tally.empty);
        }
        if !is_quiet {
            tracing::info!("{tally}");
        }
        Ok(())
    }
}

/// From now on Ctrl-C and SIGTERM remove the half-written `output`, and then end the process.
///
/// A thread does it, since `mpirun` waits only a second, and a batch or a read can take longer.
fn abandon_on_signal(output: &Path) -> Result<Arc<AtomicBool>> {
    let (output, signalled) = (output.to_owned(), Arc::default());
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&signalled))?;
    }
    std::thread::spawn(move || {
        for signal in signals.forever() {
            match atomic::abandon(&output) {
                Ok(()) => tracing::warn!("interrupted; {} was not written", output.display()),
                Err(error) => tracing::warn!("interrupted; {error:#}"),
            }
            _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    });
    Ok(signalled)
}

struct Tally {
    began: Instant,
    total: Option<u64>,
    posts: u64,
    mentions: usize,
    empty: u64,
}

impl Tally {
    fn add(&mut self, post: &Document) {
        self.posts += 1;
        self.mentions += post.mentions.len();
        self.empty += u64::from(post.text.trim_start().is_empty());
    }
}

impl std::fmt::Display for Tally {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { began, total, posts, mentions, .. } = *self;
        let rate = posts as f64 / began.elapsed().as_secs_f64();
        let found = format!("posts, {mentions} mentions, {rate:.0} posts/s");
        match total.filter(|&total| total > posts) {
            Some(total) => {
                write!(f, "{posts} of {total} {found}, {} left", time((total - posts) as f64 / rate))
            }
            None => write!(f, "{posts} {found}"),
        }
    }
}

/// Prints `text` with its mentions marked, and then each on a line.
fn show(text: &str, found: &[(Mention, f32)]) -> Result<()> {
    let part =
        |start, end| CharSpan { start, end }.of(text).unwrap_or_default().replace(char::is_control, " ");
    let colours =
        io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let (open, close) = if colours { ("\x1b[1;7m", "\x1b[0m") } else { ("[", "]") };
    let (mut out, mut shown) = (io::stdout().lock(), 0);
    for (Mention { span, .. }, _) in found {
        write!(out, "{}{open}{}{close}", part(shown, span.start), part(span.start, span.end))?;
        shown = span.end;
    }
    writeln!(out, "{}", part(shown, text.chars().count() as u32))?;
    for (Mention { span: CharSpan { start, end }, label }, confidence) in found {
        writeln!(out, "  {start}..{end}  {}  {confidence:.2}  {}", label.escape_debug(), part(*start, *end))?;
    }
    Ok(())
}
