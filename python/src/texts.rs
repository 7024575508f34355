//! The strings of an iterable. An error gives a position, and never quotes a post.

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyFloat, PyMapping, PyString};

/// The items of `texts`, and copies of them that need no GIL.
pub fn strings_of<'py>(texts: &Bound<'py, PyAny>) -> PyResult<(Vec<Bound<'py, PyAny>>, Vec<String>)> {
    // These are iterable too, but by their characters, column names or keys.
    if texts.is_instance_of::<PyString>() || texts.is_instance_of::<PyBytes>() {
        return Err(PyTypeError::new_err("expected several texts, found one\nhelp: write `predict([text])`"));
    } else if texts.get_type().hasattr("columns")? || texts.cast::<PyMapping>().is_ok() {
        let found = texts.get_type().name()?;
        let help = "pass the column or the values that hold the texts, as in `predict(posts[\"text\"])`";
        return Err(PyTypeError::new_err(format!("expected texts, found a {found}\nhelp: {help}")));
    }
    let (mut objects, mut strings) = (Vec::new(), Vec::new());
    for (position, item) in texts.try_iter()?.enumerate() {
        texts.py().check_signals()?;
        let item = item?;
        strings.push(string_of(&item, position)?);
        objects.push(item);
    }
    Ok((objects, strings))
}

fn string_of(item: &Bound<PyAny>, position: usize) -> PyResult<String> {
    let subject = || format!("the text at position {position}");
    if let Ok(text) = item.cast::<PyString>() {
        return text.extract().map_err(|_| {
            let help = "`text.encode(errors=\"replace\").decode()` replaces it, and keeps the offsets";
            PyValueError::new_err(format!("{} has half of a surrogate pair\nhelp: {help}", subject()))
        });
    }
    let kind = item.get_type().name()?;
    let is_nan = item.cast::<PyFloat>().is_ok_and(|number| number.value().is_nan());
    Err(if item.is_none() || is_nan || kind == "NAType" {
        let help = "drop missing values, or replace them with \"\", as `dropna()` and `fillna(\"\")` do";
        PyValueError::new_err(format!("{} is missing ({item})\nhelp: {help}", subject()))
    } else {
        PyTypeError::new_err(format!("{} is not a string: its type is {kind}", subject()))
    })
}
