//! Predicts a corpus one text at a time, as a service would, and prints the seconds of each call as one JSON line.
//!
//! The mentions go to OUT as JSON Lines. Usage: `latency MODEL FILE OUT`.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, bail};
use medspan::corpus::{self, ReadOptions};
use medspan::{Device, Model};
use serde_json::json;

fn main() -> Result<()> {
    let paths: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let [model, file, out] = &paths[..] else { bail!("usage: latency MODEL FILE OUT") };
    let model = Model::load(model, Device::Cpu)?;
    let corpus = corpus::read(std::slice::from_ref(file), &ReadOptions::default())?;
    let (mut latencies, mut lines) = (Vec::new(), String::new());
    for document in &corpus.documents {
        let start = Instant::now();
        let found = model.predict(&[document.text.as_str()])?;
        latencies.push(start.elapsed().as_secs_f64());
        let spans = Vec::from_iter(found[0].iter().map(|(mention, _)| mention));
        lines += &json!({ "spans": spans }).to_string();
        lines.push('\n');
    }
    std::fs::write(out, lines)?;
    println!("{}", json!({ "latencies": latencies }));
    Ok(())
}
