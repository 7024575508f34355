//! Errors that point at a place in a user's file and say how to fix it.
//!
//! A diagnostic never quotes a post: posts are health data, and errors end up in logs.

use std::fmt;
use std::path::{Path, PathBuf};

/// How many problems one error lists before it only counts the rest.
pub const MOST_SHOWN: usize = 20;

/// A place in a file. Lines and columns count from 1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    pub path: PathBuf,
    pub line: u64,
    pub column: Option<u64>,
}

impl Location {
    pub fn line(path: &Path, line: u64) -> Self {
        Self { path: path.to_owned(), line, column: None }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.path.display(), self.line)?;
        self.column.map_or(Ok(()), |column| write!(f, ":{column}"))
    }
}

/// One problem in the user's input.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub message: String,
    pub location: Option<Location>,
    pub help: Option<String>,
}

impl Diagnostic {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), location: None, help: None }
    }

    /// An error as a diagnostic, with its causes in the message and any help that it had.
    pub fn of(error: &anyhow::Error) -> Self {
        let inner = error.downcast_ref::<Self>().filter(|inner| inner.location.is_none());
        let Some(inner) = inner else { return Self::new(format!("{error:#}")) };
        let causes = error.chain().take_while(|cause| cause.to_string() != inner.to_string());
        let message = itertools::join(causes.map(ToString::to_string).chain([inner.message.clone()]), ": ");
        Self { message, ..inner.clone() }
    }

    pub fn at(self, location: impl Into<Option<Location>>) -> Self {
        Self { location: location.into(), ..self }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Helps with the known name nearest to `unknown`, or with all of them when none is near.
    pub fn suggest<'a>(self, unknown: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let known: Vec<&str> = known.into_iter().collect();
        let similarity = |name: &str| strsim::jaro(unknown, name);
        match known.iter().max_by(|a, b| similarity(a).total_cmp(&similarity(b))) {
            Some(nearest) if similarity(nearest) > 0.8 => self.help(format!("did you mean `{nearest}`?")),
            Some(_) => self.help(format!("choose from `{}`", known.join("`, `"))),
            None => self,
        }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        if let Some(location) = &self.location {
            write!(f, "\n  --> {location}")?;
        }
        self.help.as_ref().map_or(Ok(()), |help| write!(f, "\nhelp: {help}"))
    }
}

impl std::error::Error for Diagnostic {}

/// Problems gathered so that the user sees them all at once.
#[derive(Debug, Default)]
pub struct Diagnostics {
    shown: Vec<Diagnostic>,
    hidden: usize,
}

impl Diagnostics {
    pub fn push(&mut self, problem: Diagnostic) {
        if self.shown.len() == MOST_SHOWN {
            self.hidden += 1;
        } else if !self.shown.contains(&problem) {
            self.shown.push(problem);
        }
    }

    /// An error if anything was pushed.
    pub fn check(self) -> Result<(), Self> {
        if self.shown.is_empty() { Ok(()) } else { Err(self) }
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", itertools::join(&self.shown, "\n\nerror: "))?;
        if self.hidden > 0 {
            write!(f, "\n\nand {} more", self.hidden)?;
        }
        Ok(())
    }
}

impl std::error::Error for Diagnostics {}
