//! How a guest ended, and how that reaches the container's init or the worker.

use std::fs::File;
use std::io::Write;
use std::os::fd::FromRawFd;
use std::process::ExitCode;

use serde_json::{Value, json};
use wasmtime::{Error, Result, Trap, WasmBacktrace};
use wasmtime_wasi::I32Exit;

use crate::memory::Limit;

#[derive(Default)]
pub struct Outcome {
    status: i32,
    /// One line on why the guest failed, unless it simply exited.
    cause: Option<String>,
    stack: String,
    out_of_memory: bool,
}

impl Outcome {
    /// Judges the result of a guest's run.
    pub fn of(result: Result<()>, limit: &Limit) -> Self {
        let mut outcome = result.map_or_else(|error| Self::error(&error), |()| Self::default());
        if let Some(exhaustion) = limit.exhaustion().filter(|_| !outcome.succeeded()) {
            (outcome.cause, outcome.out_of_memory) = (Some(exhaustion), true);
        }
        outcome
    }

    pub fn error(error: &Error) -> Self {
        if let Some(exit) = error.downcast_ref::<I32Exit>() {
            return Self { status: exit.0, ..Self::default() };
        }
        let backtrace = error.downcast_ref::<WasmBacktrace>();
        let cause = match error.downcast_ref::<Trap>() {
            Some(Trap::StackOverflow) => "wasm error: stack overflow".to_owned(),
            Some(Trap::UnreachableCodeReached) => "wasm error: unreachable".to_owned(),
            Some(trap) => trap.to_string().replacen("wasm trap", "wasm error", 1),
            None if backtrace.is_some() => error.root_cause().to_string(),
            None => format!("{error:#}"),
        };
        let stack = backtrace.map(stack).unwrap_or_default();
        Self { status: 1, cause: Some(cause.replace('\n', " ")), stack, out_of_memory: false }
    }

    pub fn succeeded(&self) -> bool {
        self.status == 0
    }

    /// Tells init and standard error, where the cause is the last line.
    pub fn announce(self, reports: &Reports) -> ExitCode {
        if let Some(cause) = &self.cause {
            let message = format!("{cause}\n{}", self.stack);
            reports
                .send(&json!({"OutOfMemory": self.out_of_memory, "Message": format!("{:.4000}", message.trim_end())}));
            let _ = writeln!(std::io::stderr(), "{}{cause}", self.stack); // The status tells of the failure anyway.
        }
        // A process's status has eight bits, and failure must not read as success.
        match self.status as u8 {
            0 if !self.succeeded() => ExitCode::FAILURE,
            status => ExitCode::from(status),
        }
    }
}

fn stack(backtrace: &WasmBacktrace) -> String {
    let lines = backtrace.frames().iter().map(|frame| match frame.func_name() {
        Some(name) => format!("\t{name:.200}\n"),
        None => format!("\tfunction {}\n", frame.func_index()),
    });
    format!("wasm stack trace:\n{}", lines.collect::<String>())
}

/// The pipe to the container's init. Only a container's first program has it.
pub struct Reports(Option<File>);

impl Reports {
    pub fn open() -> Self {
        const DESCRIPTOR: i32 = 4;
        // SAFETY: the node sets this variable only where init has opened the descriptor for this purpose.
        Self(std::env::var_os("BOBBIN_REPORTS").map(|_| unsafe { File::from_raw_fd(DESCRIPTOR) }))
    }

    fn send(&self, report: &Value) -> bool {
        self.0.as_ref().is_some_and(|mut pipe| pipe.write_all(format!("{report}\n").as_bytes()).is_ok())
    }

    /// Tells the node's operator, or else the container's log.
    pub fn warn(&self, text: &str) {
        if !self.send(&json!({"Warning": format!("{text:.1000}")})) {
            eprintln!("bobbin: {text}");
        }
    }
}
