//! Compiles the module or component in a folder, and loads the result.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use wasmtime::component::Component;
use wasmtime::error::Context;
use wasmtime::{Config, Engine, ExternType, Module, Precompiled, Result, ensure};

use crate::outcome::Reports;
use crate::{component, job};

const SOURCE: &str = "module.wasm";
const COMPILED: &str = "module.cwasm";

/// A Go guest's recursion is the engine's too, so this is far above Wasmtime's default. Only what is used takes memory.
const GUEST_STACK: usize = 64 << 20;
/// The stack of the thread that runs a guest also holds the host's frames.
pub const THREAD_STACK: usize = GUEST_STACK + (8 << 20);

pub enum Code {
    Module(Module),
    Component(Component),
}

fn engine() -> Result<Engine> {
    let mut config = Config::new();
    config.max_wasm_stack(GUEST_STACK).async_stack_size(THREAD_STACK);
    // Both serve only debuggers, and make every load slower.
    config.native_unwind_info(false).generate_address_map(false);
    // A task that is run again on another processor must give the same result.
    config.relaxed_simd_deterministic(true);
    Engine::new(&config)
}

fn translate(engine: &Engine, folder: &Path) -> Result<Code> {
    const LAYER: usize = 6; // the byte of the header that tells a component from a module
    let binary = fs::read(folder.join(SOURCE)).context("read the module")?;
    if binary.get(LAYER) == Some(&1) {
        Component::from_binary(engine, &binary).map(Code::Component)
    } else {
        Module::from_binary(engine, &binary).map(Code::Module)
    }
}

/// Stores machine code that every user can read. It refuses what this program could not run.
pub fn compile(folder: &Path) -> Result<()> {
    let machine_code = match translate(&engine()?, folder)? {
        Code::Component(code) => {
            component::link(&code).context("it is not a WASI 0.2 command (the world wasi:cli/command)")?;
            code.serialize()?
        }
        Code::Module(code) => {
            ensure!(matches!(code.get_export("_start"), Some(ExternType::Func(_))), "it exports no _start function");
            ensure!(matches!(code.get_export("memory"), Some(ExternType::Memory(_))), "it exports no memory");
            job::link(&code)?; // A job has all the imports that a command has.
            code.serialize()?
        }
    };
    let path = folder.join(COMPILED);
    fs::write(&path, machine_code).context("store the compiled module")?;
    Ok(fs::set_permissions(&path, fs::Permissions::from_mode(0o644))?)
}

/// Loads what [`compile`] stored. A damaged or foreign file costs time, but does not fail the task.
pub fn load(folder: &Path, reports: &Reports) -> Result<Code> {
    let engine = engine()?;
    stored(&engine, &folder.join(COMPILED)).or_else(|miss| {
        reports.warn(&format!(
            "the wasm module was compiled again, since the node's compiled copy did not load: {miss:#}"
        ));
        translate(&engine, folder)
    })
}

fn stored(engine: &Engine, path: &Path) -> Result<Code> {
    let is_component = matches!(Engine::detect_precompiled_file(path)?, Some(Precompiled::Component));
    // SAFETY: the file is in the node's cache, which only the compiler's container writes and tasks see read-only.
    // It is mapped where that is allowed, and copied on a file system that is mounted noexec.
    unsafe {
        if is_component {
            let mapped = Component::deserialize_file(engine, path);
            mapped.or_else(|_| Component::deserialize(engine, fs::read(path)?)).map(Code::Component)
        } else {
            let mapped = Module::deserialize_file(engine, path);
            mapped.or_else(|_| Module::deserialize(engine, fs::read(path)?)).map(Code::Module)
        }
    }
}
