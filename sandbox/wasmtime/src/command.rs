//! Runs a WASI command once.

use std::ffi::OsString;

use wasmtime::Result;

use crate::code::Code;
use crate::memory::Limit;
use crate::outcome::Outcome;
use crate::preview1::{self, Guest};
use crate::random::Random;
use crate::{component, view};

pub fn run(code: &Code, limit: Limit, arguments: &[OsString]) -> Result<Outcome> {
    let module = match code {
        Code::Component(code) => return component::run(code, limit, arguments),
        Code::Module(module) => module,
    };
    let program = preview1::linker(module.engine())?.instantiate_pre(module)?;
    let guest = Guest {
        wasi: view::of_command()?.build_p1(),
        arguments: arguments.to_vec(),
        variables: view::variables(),
        random: Random::from_system()?,
        limit,
        channel: None,
        memory: None,
    };
    Ok(guest.run(&program))
}
