//! `medspan._native`: `medspan::embed` and the command, with Python's types and exceptions.

mod texts;
mod waiting;

use std::ffi::OsString;
use std::path::PathBuf;

use medspan::embed::{self, Labelled, LabelledText, SharedModel};
use medspan::report::{self, Record};
use medspan::{CharSpan, Mention};
use pyo3::prelude::*;
use waiting::{exception, wait_for};

/// Only this library's own allocations. Python's and libtorch's stay where they were.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A mention's start, end and label, and any confidence.
type Span = (u32, u32, String, Option<f32>);

fn span(Mention { span, label }: Mention, confidence: Option<f32>) -> Span {
    (span.start, span.end, label, confidence)
}

fn mention((start, end, label, confidence): Span) -> (Mention, Option<f32>) {
    (Mention { span: CharSpan { start, end }, label }, confidence)
}

fn json(records: Vec<Record>) -> String {
    serde_json::Value::from(records).to_string()
}

#[pyclass(frozen, module = "medspan._native")]
struct Model(SharedModel);

#[pymethods]
impl Model {
    #[new]
    fn new(
        py: Python,
        model: PathBuf,
        experiment: Option<Vec<OsString>>,
        device: String,
        precision: String,
    ) -> PyResult<Self> {
        wait_for(py, move || SharedModel::load(&model, experiment.as_deref(), &device, &precision)).map(Self)
    }

    #[getter]
    fn labels(&self) -> Vec<String> {
        self.0.labels.clone()
    }

    /// Each text, and its mentions.
    fn predict<'py>(&self, texts: &Bound<'py, PyAny>) -> PyResult<Vec<(Bound<'py, PyAny>, Vec<Span>)>> {
        let (model, (objects, strings)) = (self.0.clone(), texts::strings_of(texts)?);
        let found = wait_for(texts.py(), move || model.predict(strings))?;
        let spans =
            |found: Vec<_>| found.into_iter().map(|(of, confidence)| span(of, Some(confidence))).collect();
        Ok(objects.into_iter().zip(found.into_iter().map(spans)).collect())
    }
}

#[derive(FromPyObject)]
enum Side {
    File(PathBuf),
    Texts(Vec<(Option<String>, Vec<Span>)>),
}

impl From<Side> for Labelled {
    fn from(side: Side) -> Self {
        let labelled = |(text, spans): (_, Vec<Span>)| LabelledText {
            text,
            mentions: spans.into_iter().map(|span| mention(span).0).collect(),
        };
        match side {
            Side::File(path) => Self::File(path),
            Side::Texts(texts) => Self::Texts(texts.into_iter().map(labelled).collect()),
        }
    }
}

#[pyfunction]
fn score(py: Python, gold: Side, predicted: Side, flags: Vec<OsString>) -> PyResult<String> {
    wait_for(py, move || embed::score(gold.into(), predicted.into(), &flags)).map(json)
}

/// Each text's id, the text, and its mentions.
#[pyfunction]
fn read(py: Python, path: PathBuf, flags: Vec<OsString>) -> PyResult<Vec<(String, String, Vec<Span>)>> {
    let documents = wait_for(py, move || embed::read(&path, &flags))?.into_iter();
    let spans = |mentions: Vec<_>| mentions.into_iter().map(|mention| span(mention, None)).collect();
    Ok(documents.map(|document| (document.id, document.text, spans(document.mentions))).collect())
}

#[pyfunction]
fn scores(py: Python, experiment: Vec<OsString>) -> PyResult<String> {
    wait_for(py, move || embed::scores(&experiment)).map(json)
}

#[pyfunction]
fn export(py: Python, experiment: Vec<OsString>, name: String, folder: PathBuf) -> PyResult<()> {
    wait_for(py, move || embed::export(&experiment, &name, &folder))
}

#[pyfunction]
fn flags(options: &str) -> PyResult<Vec<String>> {
    embed::flags(options).map_err(exception)
}

#[pyfunction]
fn html(texts: Vec<(String, Vec<Span>)>, total: usize) -> String {
    let marked = |(text, spans): (_, Vec<Span>)| (text, spans.into_iter().map(mention).collect());
    report::marked_texts(&Vec::from_iter(texts.into_iter().map(marked)), total)
}

/// Ends the process.
#[pyfunction(name = "main")]
fn command(arguments: Vec<OsString>) {
    medspan::cli::main(arguments)
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{Model, command, export, flags, html, read, score, scores};
}
