//! Runs a MapReduce job's module, and forwards its imports to the worker over the process transport.
//! `docs/guest-abi.md` describes both. The worker checks what the calls carry.

use std::ffi::OsString;
use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::os::fd::FromRawFd;
use std::sync::Arc;

use wasmtime::error::Context;
use wasmtime::{Caller, InstancePre, Linker, Module, Result, bail, ensure, format_err};
use wasmtime_wasi::I32Exit;

use crate::code::Code;
use crate::memory::Limit;
use crate::outcome::Outcome;
use crate::preview1::{self, Addresses, Guest};
use crate::random::Random;
use crate::view;

const IMPORTS: &str = "bobbin_mr_v1";

#[derive(Clone, Copy)]
enum Call {
    Start = 0,
    Params = 1,
    Plan = 2,
    Wiring = 3,
    Next = 4,
    File = 5,
    SideFile = 6,
    Send = 7,
    Receive = 8,
    Count = 9,
    Done = 10,
    Fail = 11,
    Layout = 12,
    SendRows = 13,
    ReceiveRows = 14,
    TakeRows = 15,
}

/// Runs the job in a fresh instance each time that the worker starts it, until a run fails or the worker has gone.
pub fn serve(code: &Code, limit: Limit) -> Result<Outcome> {
    let Code::Module(module) = code else {
        bail!("a job must be a core module, and this is a component: build it for WASI preview 1");
    };
    let program = link(module)?;
    let pipes = Arc::new(Pipes::open()?);
    loop {
        let mut channel = Channel { pipes: pipes.clone(), offered: Vec::new(), row_data: 0 };
        let Some(seed) = channel.start()? else { return Ok(Outcome::default()) };
        let guest = Guest {
            wasi: view::of_job()?.build_p1(),
            arguments: vec!["job".into()],
            variables: variables(module, &limit),
            random: Random::seeded(seed),
            limit,
            channel: Some(channel),
            memory: None,
        };
        let outcome = guest.run(&program);
        if !outcome.succeeded() {
            return Ok(outcome);
        }
    }
}

/// A Go guest collects seldom while it has room, and hard as it nears its limit. That leaves room for what the
/// collector does not count or cannot avoid: the module's own data, and gaps in a heap that never shrinks.
fn variables(module: &Module, limit: &Limit) -> Vec<OsString> {
    let memories = module.exports().filter_map(|export| export.ty().memory().cloned());
    let initial: u64 = memories.map(|memory| memory.minimum().saturating_mul(memory.page_size())).sum();
    let soft_limit = (limit.most as u64).saturating_sub(initial) * 2 / 3;
    let mut variables = view::variables();
    for (key, value) in [("GOGC=", 200), ("GOMEMLIMIT=", soft_limit)] {
        if !variables.iter().any(|variable| variable.as_encoded_bytes().starts_with(key.as_bytes())) {
            variables.push(format!("{key}{value}").into());
        }
    }
    variables
}

struct Pipes {
    answers: File,
    calls: File,
}

impl Pipes {
    fn open() -> Result<Self> {
        let version = std::env::var_os("BOBBIN_GUEST");
        ensure!(
            version.is_some_and(|version| version == "1"),
            "only a worker of this version of Bobbin can start a job"
        );
        // SAFETY: a worker that sets that variable has opened these two descriptors, and nothing else here uses them.
        Ok(unsafe { Self { answers: File::from_raw_fd(3), calls: File::from_raw_fd(4) } })
    }
}

/// One run's use of the pipes.
pub struct Channel {
    pipes: Arc<Pipes>,
    /// The batch that `take` copies.
    offered: Vec<u8>,
    /// How many bytes of texts and encoded fields belong to the rows that are on offer.
    row_data: usize,
}

impl Channel {
    fn tell(&mut self, call: Call, [a, b]: [u32; 2], data: &[u8]) -> Result<()> {
        let header = [call as u32, a, b, u32::try_from(data.len())?].map(u32::to_le_bytes);
        let mut calls = &self.pipes.calls;
        calls.write_all(header.as_flattened()).and_then(|()| calls.write_all(data)).context("call the worker")
    }

    /// Returns an answer's result and the size of its data, which the caller must read.
    fn answer(&mut self) -> std::io::Result<(i32, usize)> {
        let mut header = [[0; 4]; 2];
        (&self.pipes.answers).read_exact(header.as_flattened_mut())?;
        Ok((i32::from_le_bytes(header[0]), u32::from_le_bytes(header[1]) as usize))
    }

    fn ask(&mut self, call: Call, numbers: [u32; 2], data: &[u8]) -> Result<(i32, usize)> {
        self.tell(call, numbers, data)?;
        self.answer().context("read the worker's answer")
    }

    /// Reads an answer's data, whose size the protocol has settled.
    fn read(&mut self, size: usize, into: &mut [u8]) -> Result<()> {
        ensure!(size == into.len(), "the worker answered with {size} bytes in place of {}", into.len());
        (&self.pipes.answers).read_exact(into).context("read the worker's answer")
    }

    /// Waits for the next run's seed. There is none if the worker needs no more runs.
    fn start(&mut self) -> Result<Option<[u8; 32]>> {
        self.tell(Call::Start, [0, 0], &[])?;
        let size = match self.answer() {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(None),
            answer => answer?.1,
        };
        let mut seed = [0; 32];
        self.read(size, &mut seed)?;
        Ok(Some(seed))
    }

    fn result(&mut self, call: Call, data: &[u8]) -> Result<i32> {
        let (result, size) = self.ask(call, [0, 0], data)?;
        self.read(size, &mut []).map(|()| result)
    }

    fn offer(&mut self, call: Call, port: u32, data: &[u8]) -> Result<u32> {
        let (_, size) = self.ask(call, [port, 0], data)?;
        if size > self.offered.capacity() {
            self.offered = Vec::with_capacity(size);
        }
        self.offered.clear();
        let got = (&self.pipes.answers).take(size as u64).read_to_end(&mut self.offered)?;
        ensure!(got == size, "the worker's answer is cut short");
        Ok(size as u32)
    }

    fn take(&self, into: &mut [u8]) -> Result<()> {
        ensure!(into.len() == self.offered.len(), "it called take with a size other than the one offered");
        into.copy_from_slice(&self.offered);
        Ok(())
    }

    fn receive_rows(&mut self, port: u32, layout: u32, sizes: &mut [u8]) -> Result<i32> {
        let (count, size) = self.ask(Call::ReceiveRows, [port, layout], &[])?;
        self.read(size, sizes)?;
        self.row_data = sizes.as_chunks().0.iter().map(|size| u32::from_le_bytes(*size) as usize).sum();
        Ok(count)
    }

    fn take_rows(&mut self, memory: &mut Addresses<'_>, rows_at: u32, data_at: u32) -> Result<()> {
        let (_, size) = self.ask(Call::TakeRows, [data_at, 0], &[])?;
        let rows = size.checked_sub(self.row_data).ok_or_else(|| format_err!("it took rows that were not on offer"))?;
        self.read(rows, memory.range(rows_at, rows)?)?;
        self.read(self.row_data, memory.range(data_at, self.row_data)?)
    }
}

fn enter<'a>(caller: &'a mut Caller<'_, Guest>) -> Result<(Addresses<'a>, &'a mut Channel)> {
    let (memory, guest) = preview1::enter(caller)?;
    Ok((memory, guest.channel.as_mut().ok_or_else(|| format_err!("it is a job, and no worker started it"))?))
}

/// Defines an import, all of whose parameters are i32.
macro_rules! import {
    ($linker:ident, $name:literal, |$memory:pat_param, $channel:ident $(, $parameter:ident)*| $body:expr) => {
        $linker.func_wrap(IMPORTS, $name, |mut caller: Caller<'_, Guest> $(, $parameter: u32)*| -> Result<_> {
            let (ref mut memory, $channel) = enter(&mut caller)?;
            let $memory = memory;
            $body
        })?
    };
}

pub fn link(module: &Module) -> Result<InstancePre<Guest>> {
    let mut l: Linker<Guest> = preview1::linker(module.engine())?;
    import!(l, "params", |_, c| c.offer(Call::Params, 0, &[]));
    import!(l, "plan", |m, c, at, size| c.result(Call::Plan, m.range(at, size as usize)?));
    import!(l, "wiring", |_, c| c.offer(Call::Wiring, 0, &[]));
    import!(l, "next", |_, c| c.offer(Call::Next, 0, &[]));
    import!(l, "receive", |_, c, port| c.offer(Call::Receive, port, &[]));
    import!(l, "file", |_, c| c.offer(Call::File, 0, &[]));
    import!(l, "side_file", |m, c, at, size| c.offer(Call::SideFile, 0, m.range(at, size as usize)?));
    import!(l, "take", |m, c, at, size| c.take(m.range(at, size as usize)?));
    import!(l, "write", |m, c, at, size| c.tell(Call::Send, [0, 0], m.range(at, size as usize)?));
    import!(l, "send", |m, c, port, at, size| c.tell(Call::Send, [port, 0], m.range(at, size as usize)?));
    import!(l, "layout", |m, c, at, size| c.result(Call::Layout, m.range(at, size as usize)?));
    import!(l, "send_rows", |m, c, port, layout, at, size| {
        c.tell(Call::SendRows, [port, layout], m.range(at, size as usize)?)
    });
    import!(l, "receive_rows", |m, c, port, layout, sizes_at| c.receive_rows(port, layout, m.range(sizes_at, 8)?));
    import!(l, "take_rows", |m, c, rows_at, data_at| c.take_rows(m, rows_at, data_at));
    import!(l, "count", |m, c, at, size| c.tell(Call::Count, [0, 0], m.range(at, size as usize)?));
    import!(l, "done", |_, c| c.tell(Call::Done, [0, 0], &[]));
    import!(l, "fail", |m, c, at, size| {
        c.tell(Call::Fail, [0, 0], m.range(at, size as usize)?)?;
        Err::<(), _>(I32Exit(1).into())
    });
    l.instantiate_pre(module)
}
