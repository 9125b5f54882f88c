//! The job of ../logs, in Rust. Given an input and an output file, it does the same as a plain program.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};

use regex::Regex;

#[derive(serde::Deserialize)]
struct Entry {
    level: String,
    message: String,
    bytes: i64,
    tags: Vec<String>,
    client: HashMap<String, String>,
}

fn classify(request: &Regex, line: &str, emit: &mut dyn FnMut((String, i64))) -> bobbin::Result {
    let e: Entry = serde_json::from_str(line)?;
    if let Some(found) = request.captures(&e.message).filter(|_| !e.tags.is_empty()) {
        emit((format!("{} {} {} {} {}", e.level, e.client["country"], &found[1], &found[2], &found[3]), e.bytes));
    }
    Ok(())
}

fn main() -> bobbin::Result {
    let request = Regex::new(r"(GET|POST|PUT) /api/v[0-9]+/([a-z]+)/[0-9]+ .*status=([0-9]{3})")?;
    let [_, input, output] = &std::env::args().collect::<Vec<_>>()[..] else {
        bobbin::main(|job| {
            let sizes = job.input().read_lines().process(move |line, emit| classify(&request, &line, emit));
            sizes.sum().write_tsv(job.output());
        });
        return Ok(());
    };
    let mut sums = HashMap::<String, i64>::new();
    for line in BufReader::new(File::open(input)?).lines() {
        classify(&request, &line?, &mut |(key, size)| *sums.entry(key).or_default() += size)?;
    }
    Ok(fs::write(output, sums.iter().map(|(key, sum)| format!("{key}\t{sum}\n")).collect::<String>())?)
}
