//! What a guest sees of its container: its variables, the standard streams, files, and no network.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use wasmtime::Result;
use wasmtime::error::Context;
use wasmtime_wasi::cli::{InputFile, OutputFile};
use wasmtime_wasi::{FsPerms, WasiCtxBuilder};

const SECRETS: &str = "/bobbin/task-secrets";

/// The guest's variables, as KEY=VALUE. They have a prefix in this process, so that they cannot steer it.
pub fn variables() -> Vec<OsString> {
    let guests = |(key, value): (OsString, OsString)| {
        let key = key.as_bytes().strip_prefix(b"GUEST_")?;
        Some(OsString::from_vec([key, b"=", value.as_bytes()].concat()))
    };
    std::env::vars_os().filter_map(guests).collect()
}

/// A command has its input, and the working directory as its root.
pub fn of_command() -> Result<WasiCtxBuilder> {
    let mut view = logs_only()?;
    view.stdin(InputFile::new(duplicate(io::stdin())?)).initial_cwd("/");
    view.preopened_dir(".", "/", FsPerms::ReadWrite).context("open the working directory")?;
    with_secrets(view)
}

/// A job gets its data from the worker.
pub fn of_job() -> Result<WasiCtxBuilder> {
    with_secrets(logs_only()?)
}

fn logs_only() -> Result<WasiCtxBuilder> {
    let mut view = WasiCtxBuilder::new();
    view.allow_blocking_current_thread(true).allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
    view.stdout(OutputFile::new(duplicate(io::stdout())?)).stderr(OutputFile::new(duplicate(io::stderr())?));
    Ok(view)
}

fn with_secrets(mut view: WasiCtxBuilder) -> Result<WasiCtxBuilder> {
    if Path::new(SECRETS).is_dir() {
        view.preopened_dir(SECRETS, SECRETS, FsPerms::ReadOnly).context("open the secrets")?;
    }
    Ok(view)
}

fn duplicate(stream: impl AsFd) -> io::Result<File> {
    stream.as_fd().try_clone_to_owned().map(File::from)
}
