//! Runs a job inside `cargo test`, where a debugger and coverage work.
//!
//! The job's closures run in the test's thread. The program `bobbin`, which must be on PATH, does the rest in memory,
//! with a cluster's own readers, writers and joins. The result is that of `--reducers 1`.

use std::collections::BTreeMap;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::{Command, Stdio};
use std::rc::Rc;

use crate::Job;
use crate::host::{self, Call, Ended, Host};
use crate::task::Task;

/// What `bobbin run` would be given.
#[derive(Clone, Default)]
pub struct Case(Vec<u8>);

impl Case {
    /// Returns a case with no input.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives the main input one file.
    pub fn input(self, contents: impl AsRef<[u8]>) -> Self {
        self.input_file("", "input", contents)
    }

    /// Adds a file to the input of a name. That of the main one is empty.
    pub fn input_file(self, input: &str, path: &str, contents: impl AsRef<[u8]>) -> Self {
        self.with(&format!("input/{input}/{path}"), contents)
    }

    /// Is `--file`.
    pub fn side_file(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        self.with(&format!("file/{name}"), contents)
    }

    /// Is `--param`.
    pub fn param(self, name: &str, value: &str) -> Self {
        self.with(&format!("param/{name}"), value)
    }

    /// Is `--skip-bad-records`.
    pub fn skip_bad_records(self, most: usize) -> Self {
        self.with("skip-bad-records", most.to_string())
    }

    fn with(mut self, key: &str, value: impl AsRef<[u8]>) -> Self {
        host::append_record(&mut self.0, key.as_bytes(), value.as_ref());
        self
    }

    /// Runs the job that `connect` describes. The error is the one that a cluster would report.
    pub fn run(&self, connect: impl Fn(&Job)) -> Result<Written, Failure> {
        let started = Command::new("bobbin").arg("test-host").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = started.map_err(|error| Failure(format!("testing a job needs bobbin on PATH: {error}")))?;
        let (answers, calls) = child.stdout.take().zip(child.stdin.take()).expect("both are pipes");
        let host = Rc::new(Host::of_test(answers.into(), calls.into()));
        let run = || {
            host.ask(Call::Start, 0, &[], &mut Vec::new());
            crate::job::serve(host.clone(), &connect);
        };
        // Only unwinding ends a run early. After a failure, the next call gets the host's account of it.
        let _ = catch_unwind(AssertUnwindSafe(|| {
            host.tell(Call::Start, 0, &self.clone().with("language", "rust").0);
            loop {
                run();
            }
        }));
        Task::forget_current();
        if host.ended.borrow().is_none() {
            let _ = catch_unwind(AssertUnwindSafe(|| host.ask(Call::Start, 0, &[], &mut Vec::new())));
        }
        let _ = child.kill().and_then(|()| child.wait()); // It has nothing left to say.
        match host.ended.take() {
            Some(Ended { succeeded: true, data }) => Ok(Written::parse(&data)),
            Some(Ended { data, .. }) => Err(Failure(String::from_utf8_lossy(&data).into())),
            None => Err(Failure("`bobbin test-host` ended early: is that bobbin older than this crate?".into())),
        }
    }
}

/// What a job has written.
#[derive(Debug, Default)]
pub struct Written {
    /// The text of each output, by its name. That of the main one is empty.
    pub outputs: BTreeMap<String, String>,
    /// The outputs that are Parquet or partitioned, by paths such as `day=2026-03-01/part-00000.parquet`.
    pub files: BTreeMap<String, Vec<u8>>,
    /// The job's own counters.
    pub counters: BTreeMap<String, i64>,
    /// The text of the records that were skipped.
    pub bad_records: Vec<String>,
}

impl Written {
    /// Returns the text of the main output.
    pub fn output(&self) -> &str {
        self.outputs.get("").map_or("", String::as_str)
    }

    fn parse(batch: &[u8]) -> Self {
        let mut written = Self::default();
        for record in host::records(batch) {
            let (key, text) =
                (String::from_utf8_lossy(record.key.unwrap_or_default()), String::from_utf8_lossy(record.value));
            match key.split_once('/').unwrap_or_default() {
                ("output", name) => written.outputs.extend([(name.into(), text.into())]),
                ("file", path) => written.files.extend([(path.into(), record.value.into())]),
                ("counter", name) => written.counters.extend(text.parse().map(|total| (name.into(), total))),
                _ => written.bad_records.push(text.into()),
            }
        }
        written
    }
}

/// Why a job has failed.
pub struct Failure(pub String);

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Keeps the message's lines, since `unwrap` prints this.
impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Failure {}
