//! What people see of work in progress: live bars on a terminal, and plain lines anywhere else.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use comfy_table::Table;
use indicatif::{ProgressBar, ProgressStyle};
use itertools::Itertools;

use super::log::BARS;
use crate::coordinator::{Estimate, Eta, Event};
use crate::report::time;
use crate::store::{Activity, EpochRecord, Progress};

/// The gap between lines about one piece of work in a log.
const LOG_EVERY: Duration = Duration::from_secs(30);
/// The gap between looks at the whole job on a terminal.
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// The length of every bar.
const FULL: u64 = 1000;
const BAR: &str = "{bar:14.cyan/dim} {percent:>3}% {wide_msg}";

/// The state of one piece of work at a time and, on rank 0, of the whole job.
pub struct Display {
    /// Absent unless this process has a terminal to itself.
    bar: Option<ProgressBar>,
    /// The thread that watches the job, which ends when the sender is dropped.
    watcher: Option<(Sender<()>, JoinHandle<()>)>,
    logged: Instant,
    epochs: usize,
}

impl Display {
    pub fn new(ranks: usize) -> Self {
        let bar = (ranks == 1 && !BARS.is_hidden()).then(|| live("{spinner} {wide_msg}"));
        Self { bar, watcher: None, logged: Instant::now(), epochs: 0 }
    }

    /// Replaces the live line, or logs `line` if one is due.
    pub fn update(&mut self, line: String) {
        match &self.bar {
            Some(bar) => bar.set_message(line),
            None if self.logged.elapsed() >= LOG_EVERY => self.log(&line),
            None => {}
        }
    }

    fn log(&mut self, line: &str) {
        tracing::info!("{line}");
        self.logged = Instant::now();
    }

    /// Shows an event of the run or experiment `name`. The manifest allows no control character in one.
    pub fn show(&mut self, name: &str, event: Event) {
        match (event, &self.bar) {
            (Event::Queued(eta), _) => self.watch(name.to_owned(), eta),
            (Event::Training { step, .. }, Some(bar)) => {
                if step > 0 {
                    tracing::info!("{name}: resumed from step {step}");
                }
                bar.set_style(style(&format!("{{prefix}}\n{BAR}")));
                bar.set_prefix(name.to_owned());
                bar.set_position(0);
                bar.set_message("starting");
            }
            (Event::Training { ranks, step }, None) => {
                self.epochs = 0;
                let noun = if ranks.len() > 1 { "ranks" } else { "rank" };
                let ranks = [ranks[0], ranks[ranks.len() - 1]].into_iter().dedup().join(" to ");
                let resumed = if step > 0 { format!(", resumed from step {step}") } else { String::new() };
                self.log(&format!("{name}: training on {noun} {ranks}{resumed}"));
            }
            (Event::Progress(progress), Some(bar)) => {
                bar.set_position((progress.share_done * FULL as f64) as u64);
                bar.set_message(describe(progress));
            }
            (Event::Progress(progress), None) => {
                // Epochs are worth a line each, unless they fly by.
                let ended = std::mem::replace(&mut self.epochs, progress.epochs.len()) < self.epochs;
                if self.logged.elapsed() >= if ended { LOG_EVERY / 6 } else { LOG_EVERY } {
                    let Progress { step, steps, .. } = progress;
                    let step = if *steps > 0 { format!("step {step}/{steps}, ") } else { String::new() };
                    self.log(&format!("{name}: {step}{}", describe(progress)));
                }
            }
            (Event::Trained(record), bar) => {
                bar.iter().for_each(|bar| bar.set_message("predicting"));
                let (kept, speed) = (record.kept_epoch, record.train_texts_per_second);
                let f1 =
                    record.epochs[kept].strict_f1.map(|f1| format!(", dev F1 {f1:.3}")).unwrap_or_default();
                self.log(&format!(
                    "{name}: kept epoch {} of {}{f1}; {speed:.0} texts/s",
                    kept + 1,
                    record.epochs.len()
                ));
            }
            (Event::Failed(cause), _) => tracing::warn!("{name} failed: {cause}"),
        }
    }

    /// Has a thread of its own, because rank 0 may be idle while other groups train.
    fn watch(&mut self, name: String, mut eta: Box<Eta>) {
        let bar = self
            .bar
            .as_ref()
            .map(|_| live(&format!("{{prefix}}\n{BAR}")).with_prefix(format!("all of {name}")));
        let (stop, stopped) = mpsc::channel();
        let thread = thread::spawn(move || {
            let mut gap = if bar.is_some() { Duration::ZERO } else { LOG_EVERY };
            while stopped.recv_timeout(gap) == Err(RecvTimeoutError::Timeout) {
                let estimate = eta.estimate();
                match &bar {
                    _ if estimate.runs == 0 => break,
                    Some(bar) => {
                        gap = LOOK_EVERY;
                        bar.set_position((estimate.share_done * FULL as f64) as u64);
                        bar.set_message(describe_job(&estimate));
                    }
                    None => tracing::info!("{name}: {}", describe_job(&estimate)),
                }
            }
            bar.iter().for_each(ProgressBar::finish_and_clear);
        });
        self.watcher = Some((stop, thread));
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.watcher.take() {
            drop(stop);
            let _ = thread.join();
        }
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}

fn live(template: &str) -> ProgressBar {
    BARS.add(ProgressBar::new(FULL).with_style(style(template)))
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is valid").progress_chars("━╸─")
}

fn describe(progress: &Progress) -> String {
    let Progress { loss, epochs, texts_per_second, seconds_left, .. } = progress;
    let last = epochs
        .last()
        .and_then(|epoch| Some(format!(", dev F1 {:.3} (epoch {})", epoch.strict_f1?, epochs.len())));
    let (left, last) = (time(*seconds_left), last.unwrap_or_default());
    match progress.activity {
        Activity::Training => format!("{left} left, loss {loss:.4}{last}, {texts_per_second:.0} texts/s"),
        Activity::Mining => format!("{left} left, mining hard negatives{last}"),
        Activity::Scoring => format!("{left} left, scoring dev{last}"),
        Activity::Predicting => format!("{left} left, predicting"),
    }
}

fn describe_job(&Estimate { runs, trained, failed, seconds_left, .. }: &Estimate) -> String {
    let left = seconds_left
        .filter(|_| trained + failed < runs)
        .map(|seconds| format!("about {} left", time(seconds)));
    let failed = (failed > 0).then(|| format!("{failed} failed"));
    [format!("{trained} of {runs} runs trained")].into_iter().chain(failed).chain(left).join(", ")
}

pub fn best_f1(epochs: &[EpochRecord]) -> Option<f64> {
    epochs.iter().filter_map(|epoch| epoch.strict_f1).max_by(f64::total_cmp)
}

/// Aligned columns with no borders.
pub fn columns<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_preset(comfy_table::presets::NOTHING).set_header(header).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}
