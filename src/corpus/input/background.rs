//! Runs a parser that pushes its items on a thread of its own, so that they can be pulled one at a time.

use std::path::Path;
use std::sync::Once;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::{panic, thread};

use super::lines::unreadable;
use crate::diagnostic::Diagnostic;

const THREAD: &str = "corpus parser";
const BATCH: usize = 64;

pub type Items<T> = Box<dyn Iterator<Item = Result<T, Diagnostic>> + Send>;

pub struct Sender<T> {
    channel: SyncSender<Vec<Result<T, Diagnostic>>>,
    batch: Vec<Result<T, Diagnostic>>,
}

impl<T> Sender<T> {
    /// Fails once nobody is reading, which should stop the parser.
    pub fn send(&mut self, item: Result<T, Diagnostic>) -> Result<(), Diagnostic> {
        self.batch.push(item);
        if self.batch.len() < BATCH {
            return Ok(());
        }
        let batch = std::mem::replace(&mut self.batch, Vec::with_capacity(BATCH));
        self.channel.send(batch).map_err(|_| Diagnostic::new("the reader has stopped"))
    }
}

/// What `parse` sends, and then its error if it has one.
///
/// The Parquet crate panics on some damaged files, and its message may quote a post. A panic therefore
/// becomes an error, and is not printed.
pub fn items<T: Send + 'static>(
    path: &Path,
    parse: impl FnOnce(&Path, &mut Sender<T>) -> Result<(), Diagnostic> + Send + 'static,
) -> Result<Items<T>, Diagnostic> {
    static SILENCE: Once = Once::new();
    SILENCE.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if thread::current().name() != Some(THREAD) {
                usual(info);
            }
        }));
    });
    let (channel, receiver) = sync_channel(1);
    let (name, mut sender) = (path.to_owned(), Sender { channel, batch: Vec::new() });
    let run = move || {
        let result = panic::catch_unwind(panic::AssertUnwindSafe(|| parse(&name, &mut sender)));
        let Sender { channel, mut batch } = sender;
        batch.extend(result.unwrap_or_else(|_| Err(damaged(&name))).err().map(Err));
        _ = channel.send(batch);
    };
    thread::Builder::new().name(THREAD.to_owned()).spawn(run).map_err(|error| unreadable(path, error))?;
    Ok(Box::new(receiver.into_iter().flatten()))
}

pub fn damaged(path: &Path) -> Diagnostic {
    Diagnostic::new(format!("cannot read {}: the file is damaged or incomplete", path.display()))
}
