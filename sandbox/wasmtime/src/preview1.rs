//! Runs a core module under WASI preview 1. The calls are Wasmtime's, but for those in which it differs from the
//! built-in engine: it wants arguments and variables in UTF-8, an exit status below 126, and no slash after a folder
//! to remove.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use wasmtime::{Caller, Engine, InstancePre, Linker, Memory, Result, Store, format_err};
use wasmtime_wasi::I32Exit;
use wasmtime_wasi::p1::wasi_snapshot_preview1::WasiSnapshotPreview1;
use wasmtime_wasi::p1::{self, WasiP1Ctx};

use crate::job::Channel;
use crate::memory::{Limit, prefer_huge_pages};
use crate::outcome::Outcome;
use crate::random::Random;

const WASI: &str = "wasi_snapshot_preview1";

/// The host's side of one instance.
pub struct Guest {
    pub wasi: WasiP1Ctx,
    pub arguments: Vec<OsString>,
    pub variables: Vec<OsString>,
    pub random: Random,
    pub limit: Limit,
    /// Leads to the worker, if the guest is a job.
    pub channel: Option<Channel>,
    /// Known once the guest is instantiated.
    pub memory: Option<Memory>,
}

impl Guest {
    /// Runs `_start` in a fresh instance, and frees that.
    pub fn run(self, program: &InstancePre<Self>) -> Outcome {
        let mut store = Store::new(program.module().engine(), self);
        store.limiter(|guest| &mut guest.limit);
        // Outside the runtime of WASI, each call would have to enter it anew.
        let result = wasmtime_wasi::runtime::with_ambient_tokio_runtime(|| {
            let instance = program.instantiate(&mut store)?;
            store.data_mut().memory = instance.get_memory(&mut store, "memory");
            if let Some(memory) = store.data().memory {
                prefer_huge_pages(memory.data(&store), &store.data().limit);
            }
            instance.get_typed_func::<(), ()>(&mut store, "_start")?.call(&mut store, ())
        });
        Outcome::of(result, &store.data().limit)
    }
}

/// The memory of a guest that is making a call.
pub struct Addresses<'a>(&'a mut [u8]);

impl Addresses<'_> {
    pub fn range(&mut self, address: u32, size: usize) -> Result<&mut [u8]> {
        let range = self.0.get_mut(address as usize..).and_then(|rest| rest.get_mut(..size));
        range.ok_or_else(|| format_err!("it passed the host a range outside its memory"))
    }

    pub fn put(&mut self, address: u32, data: &[u8]) -> Result<()> {
        self.range(address, data.len()).map(|range| range.copy_from_slice(data))
    }
}

pub fn enter<'a>(caller: &'a mut Caller<'_, Guest>) -> Result<(Addresses<'a>, &'a mut Guest)> {
    let memory = caller.data().memory.or_else(|| caller.get_export("memory")?.into_memory());
    let (bytes, guest) = memory.ok_or_else(|| format_err!("it exports no memory"))?.data_and_store_mut(caller);
    Ok((Addresses(bytes), guest))
}

pub fn linker(engine: &Engine) -> Result<Linker<Guest>> {
    let mut linker = Linker::new(engine);
    p1::add_to_linker_sync(&mut linker, |guest: &mut Guest| &mut guest.wasi)?;
    linker.allow_shadowing(true);
    linker.func_wrap(WASI, "proc_exit", |status: i32| -> Result<()> { Err(I32Exit(status).into()) })?;
    linker.func_wrap(WASI, "random_get", |mut caller: Caller<'_, Guest>, address: u32, size: u32| {
        let (mut memory, guest) = enter(&mut caller)?;
        Ok(errno(memory.range(address, size as usize).map(|range| guest.random.fill(range))))
    })?;
    linker.func_wrap(WASI, "path_remove_directory", remove_directory)?;
    define_list(&mut linker, "args", |guest| &guest.arguments)?;
    define_list(&mut linker, "environ", |guest| &guest.variables)?;
    Ok(linker)
}

fn remove_directory(mut caller: Caller<'_, Guest>, folder: i32, path: u32, size: u32) -> Result<i32> {
    let (mut memory, guest) = enter(&mut caller)?;
    let name = memory.range(path, size as usize).map(|name| &*name).unwrap_or_default();
    let size = name.iter().rposition(|byte| *byte != b'/').map_or(size, |last| last as u32 + 1);
    let mut memory = wiggle::GuestMemory::Unshared(memory.0);
    guest.wasi.set_hostcall_fuel(size as usize);
    let call = p1::wasi_snapshot_preview1::path_remove_directory(
        &mut guest.wasi,
        &mut memory,
        folder,
        path as i32,
        size as i32,
    );
    wasmtime_wasi::runtime::in_tokio(call)
}

/// Defines the two calls by which a guest gets a list of texts: one for its sizes, and one for its content.
fn define_list(linker: &mut Linker<Guest>, name: &str, list: fn(&Guest) -> &[OsString]) -> Result<()> {
    let sizes = move |mut caller: Caller<'_, Guest>, count_at: u32, size_at: u32| -> Result<i32> {
        let (mut memory, guest) = enter(&mut caller)?;
        let count = u32::try_from(list(guest).len())?;
        let size = u32::try_from(list(guest).iter().map(|text| text.len() + 1).sum::<usize>())?;
        Ok(errno(memory.put(count_at, &count.to_le_bytes()).and_then(|()| memory.put(size_at, &size.to_le_bytes()))))
    };
    let content = move |mut caller: Caller<'_, Guest>, pointers_at: u32, texts_at: u32| -> Result<i32> {
        let (mut memory, guest) = enter(&mut caller)?;
        let (mut pointers, mut texts) = (Vec::new(), Vec::new());
        for text in list(guest) {
            pointers.extend(texts_at.wrapping_add(u32::try_from(texts.len())?).to_le_bytes());
            texts.extend_from_slice(text.as_bytes());
            texts.push(0);
        }
        Ok(errno(memory.put(pointers_at, &pointers).and_then(|()| memory.put(texts_at, &texts))))
    };
    linker.func_wrap(WASI, &format!("{name}_sizes_get"), sizes)?.func_wrap(WASI, &format!("{name}_get"), content)?;
    Ok(())
}

fn errno(access: Result<()>) -> i32 {
    const EFAULT: i32 = 21;
    access.map_or(EFAULT, |()| 0)
}
