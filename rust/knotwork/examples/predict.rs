//! Reads one JSON object a line, and prints one prediction a line.
//!
//! ```sh
//! echo '{"depth": 30, "soil": "clay"}' | cargo run --release -p knotwork --example predict -- MODEL [LEVEL]
//! ```
//!
//! A single prediction is a bare number, and anything more is an object. `LEVEL`, such as 0.9, adds
//! the interval of a calibrated model. The first bad row ends the run.

use std::collections::HashSet;
use std::error::Error;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::process::ExitCode;

use knotwork::{Model, Outcome};

fn run() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (path, level) = match &arguments[..] {
        [path] => (path, None),
        [path, level] => (path, Some(level.parse().map_err(|_| "LEVEL must be a number")?)),
        _ => return Err("usage: predict MODEL [LEVEL] < rows.jsonl".into()),
    };
    let model = Model::load(path)?;
    let (mut input, mut output) = (BufReader::new(io::stdin()), BufWriter::new(io::stdout()));
    let (mut line, mut warned) = (Vec::new(), HashSet::new());
    for row in 0.. {
        // A caller that waits for each answer gets it at once; a file is written in large pieces.
        if !input.buffer().contains(&b'\n') {
            output.flush()?;
        }
        line.clear();
        if input.read_until(b'\n', &mut line)? == 0 {
            break;
        }
        if line.trim_ascii().is_empty() {
            continue;
        }
        let answer =
            model.answer_json(&line, level).map_err(|e| format!("line {}: {e}", row + 1))?;
        for mut notice in answer.warnings {
            if warned.insert(notice.column.clone()) {
                notice.row = row;
                eprintln!("warning: {notice}");
            }
        }
        match answer.outcome {
            Outcome::Number { prediction, interval: None } => {
                serde_json::to_writer(&mut output, &prediction)?;
            }
            outcome => serde_json::to_writer(&mut output, &outcome)?,
        }
        writeln!(output)?;
    }
    Ok(output.flush()?)
}

fn main() -> ExitCode {
    run()
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
