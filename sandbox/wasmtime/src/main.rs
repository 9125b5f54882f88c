//! `bobbin-wasmtime` is the optional second engine of a Bobbin node. It confines nothing but the guest's own
//! view: the node starts it inside a container, where it would otherwise start its built-in engine.
//!
//! ```text
//! bobbin-wasmtime version                     prints the version of this interface, and Wasmtime's
//! bobbin-wasmtime compile FOLDER              compiles FOLDER/module.wasm to FOLDER/module.cwasm
//! bobbin-wasmtime run FOLDER MEMORY ARG...    runs a command in the working directory
//! bobbin-wasmtime job FOLDER MEMORY           serves a MapReduce worker, on descriptors 3 and 4
//! ```
//!
//! MEMORY is the guest's limit in bytes, or 0. The guest gets the variables that start with `GUEST_`, without that.

mod code;
mod command;
mod component;
mod job;
mod memory;
mod outcome;
mod preview1;
mod random;
mod view;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use wasmtime::{Result, bail, format_err};

use outcome::{Outcome, Reports};

/// The node refuses a runner whose interface has another number than it expects.
const INTERFACE: u32 = 1;
const WASMTIME: &str = "48";

fn main() -> ExitCode {
    // SAFETY: no other thread exists yet.
    unsafe {
        // A guest whose reader has gone ends as any program in a pipeline does.
        libc::signal(libc::SIGPIPE, libc::SIG_DFL);
        // WASI's runtime would start a thread for each core of the host, which a container's pids may not allow.
        std::env::set_var("TOKIO_WORKER_THREADS", "1");
    }
    let reports = Reports::open();
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    let outcome = std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(code::THREAD_STACK);
        let guest = thread.spawn_scoped(scope, || dispatch(&arguments, &reports))?;
        guest.join().map_err(|_| format_err!("the engine crashed"))?
    });
    outcome.unwrap_or_else(|error| Outcome::error(&error)).announce(&reports)
}

fn dispatch(arguments: &[OsString], reports: &Reports) -> Result<Outcome> {
    match arguments {
        [verb] if verb == "version" => println!("{INTERFACE} {WASMTIME}"),
        [verb, folder] if verb == "compile" => code::compile(Path::new(folder))?,
        [verb, folder, memory, argv @ ..] if verb == "run" => {
            return command::run(&code::load(Path::new(folder), reports)?, limit(memory)?, argv);
        }
        [verb, folder, memory] if verb == "job" => {
            return job::serve(&code::load(Path::new(folder), reports)?, limit(memory)?);
        }
        _ => bail!(
            "bobbin-wasmtime is for a Bobbin node to start: put it beside bobbin or on PATH, and see `bobbin doctor`"
        ),
    }
    Ok(Outcome::default())
}

fn limit(text: &OsString) -> Result<memory::Limit> {
    let bytes = text.to_str().and_then(|text| text.parse().ok());
    bytes.map(memory::Limit::new).ok_or_else(|| format_err!("the memory limit {} is not a number", text.display()))
}
