//! Runs a WASI 0.2 command component.

use std::ffi::OsString;

use wasmtime::component::{Component, Linker, ResourceTable};
use wasmtime::{Result, Store, format_err};
use wasmtime_wasi::p2::bindings::sync::CommandPre;
use wasmtime_wasi::{I32Exit, WasiCtx, WasiCtxView, WasiView};

use crate::memory::Limit;
use crate::outcome::Outcome;
use crate::view;

pub struct Guest {
    wasi: WasiCtx,
    resources: ResourceTable,
    limit: Limit,
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.resources }
    }
}

pub fn link(component: &Component) -> Result<CommandPre<Guest>> {
    let mut linker = Linker::new(component.engine());
    wasmtime_wasi::p2::add_to_linker_sync(&mut linker)?;
    CommandPre::new(linker.instantiate_pre(component)?)
}

pub fn run(component: &Component, limit: Limit, arguments: &[OsString]) -> Result<Outcome> {
    let program = link(component)?;
    let mut view = view::of_command()?;
    for (i, argument) in arguments.iter().enumerate() {
        view.arg(argument.to_str().ok_or_else(|| format_err!("argument {i} is not UTF-8, which a component needs"))?);
    }
    for variable in view::variables() {
        let text = variable.to_string_lossy();
        let (key, value) = text.split_once('=').unwrap_or((&text, ""));
        variable.to_str().ok_or_else(|| format_err!("the variable {key} is not UTF-8, which a component needs"))?;
        view.env(key, value);
    }
    let mut store =
        Store::new(component.engine(), Guest { wasi: view.build(), resources: ResourceTable::new(), limit });
    store.limiter(|guest| &mut guest.limit);
    let result = wasmtime_wasi::runtime::with_ambient_tokio_runtime(|| {
        let command = program.instantiate(&mut store)?;
        command.wasi_cli_run().call_run(&mut store)?.map_err(|()| I32Exit(1).into())
    });
    Ok(Outcome::of(result, &store.data().limit))
}
