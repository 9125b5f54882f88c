//! The calls to the worker: as imports in wasm, and else over two pipes. `docs/guest-abi.md` describes both.

#[derive(Clone, Copy)]
pub enum Call {
    #[cfg(not(target_family = "wasm"))]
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
}

/// The size past which a batch is handed over.
pub const BATCH: usize = 256 << 10;

pub struct Record<'a> {
    /// Is `None` in a shuffle for all of a key's records but the first.
    pub key: Option<&'a [u8]>,
    pub value: &'a [u8],
}

/// Takes the first record off a batch.
pub fn cut_record<'a>(batch: &mut &'a [u8]) -> Option<Record<'a>> {
    let (header, rest) = batch.split_first_chunk()?;
    let header = u64::from_le_bytes(*header);
    let key_size = Some(header as u32).filter(|size| *size != u32::MAX);
    let (key, rest) = rest.split_at(key_size.unwrap_or(0) as usize);
    let (value, rest) = rest.split_at((header >> 32) as usize);
    *batch = rest;
    Some(Record { key: key_size.map(|_| key), value })
}

pub fn records(mut batch: &[u8]) -> impl Iterator<Item = Record<'_>> {
    std::iter::from_fn(move || cut_record(&mut batch))
}

pub fn append_record(batch: &mut Vec<u8>, key: &[u8], value: &[u8]) {
    batch.extend((key.len() as u64 | (value.len() as u64) << 32).to_le_bytes());
    batch.extend_from_slice(key);
    batch.extend_from_slice(value);
}

#[cfg(target_family = "wasm")]
pub use imports::Host;
#[cfg(not(target_family = "wasm"))]
pub use pipes::{Ended, Host};

#[cfg(target_family = "wasm")]
mod imports {
    use super::Call;

    #[link(wasm_import_module = "bobbin_mr_v1")]
    unsafe extern "C" {
        safe fn params() -> usize;
        safe fn wiring() -> usize;
        safe fn next() -> usize;
        safe fn file() -> usize;
        safe fn receive(port: usize) -> usize;
        safe fn done();
        // The host only reads these ranges, and checks them.
        safe fn plan(data: *const u8, size: usize) -> i32;
        safe fn side_file(name: *const u8, size: usize) -> usize;
        safe fn send(port: usize, data: *const u8, size: usize);
        safe fn count(data: *const u8, size: usize);
        safe fn fail(data: *const u8, size: usize);
        fn take(into: *mut u8, size: usize);
    }

    pub struct Host;

    impl Host {
        pub fn connect() -> Self {
            Self
        }

        pub fn tell(&self, call: Call, port: usize, data: &[u8]) {
            match call {
                Call::Send => send(port, data.as_ptr(), data.len()),
                Call::Count => count(data.as_ptr(), data.len()),
                Call::Fail => fail(data.as_ptr(), data.len()),
                _ => done(),
            }
        }

        /// Returns the call's result, and puts its data in `answer`.
        pub fn ask(&self, call: Call, port: usize, data: &[u8], answer: &mut Vec<u8>) -> i32 {
            let size = match call {
                Call::Plan => return plan(data.as_ptr(), data.len()),
                Call::Params => params(),
                Call::Wiring => wiring(),
                Call::File => file(),
                Call::SideFile => side_file(data.as_ptr(), data.len()),
                Call::Receive => receive(port),
                _ => next(),
            };
            answer.resize(size, 0);
            // SAFETY: the host writes exactly this range.
            unsafe { take(answer.as_mut_ptr(), size) };
            0
        }

        pub fn stop(&self) -> ! {
            std::process::exit(1)
        }
    }
}

#[cfg(not(target_family = "wasm"))]
mod pipes {
    use std::cell::RefCell;
    use std::fs::File;
    use std::io::{self, Read, Write};
    use std::os::fd::{FromRawFd, OwnedFd};

    use super::Call;

    pub struct Host {
        answers: File,
        calls: File,
        is_test: bool,
        /// How the host of a test has ended its job.
        pub ended: RefCell<Option<Ended>>,
    }

    pub struct Ended {
        pub succeeded: bool,
        pub data: Vec<u8>,
    }

    impl Host {
        /// Returns the worker that has started this process, or exits.
        pub fn connect() -> Self {
            if std::env::var_os("BOBBIN_GUEST").is_none_or(|version| version != "1") {
                eprintln!("This program is a Bobbin job. Run it with: bobbin run DIR --input PATH --output DIR");
                std::process::exit(2);
            }
            // SAFETY: a worker that sets that variable has opened these descriptors, and nothing else uses them.
            let inherited = [3, 4].map(|descriptor| unsafe { File::from_raw_fd(descriptor) });
            // The copies are closed in any program that the job starts.
            let [answers, calls] = inherited.map(|file| file.try_clone().expect("the worker's pipe is not open"));
            let host = Self { answers, calls, is_test: false, ended: RefCell::default() };
            host.ask(Call::Start, 0, &[], &mut Vec::new());
            host
        }

        pub fn of_test(answers: OwnedFd, calls: OwnedFd) -> Self {
            Self { answers: answers.into(), calls: calls.into(), is_test: true, ended: RefCell::default() }
        }

        pub fn tell(&self, call: Call, port: usize, data: &[u8]) {
            let header = [call as u32, port as u32, 0, data.len() as u32].map(u32::to_le_bytes);
            let mut calls = &self.calls;
            if calls.write_all(header.as_flattened()).and_then(|()| calls.write_all(data)).is_err() {
                self.stop();
            }
        }

        /// Returns the call's result, and puts its data in `answer`.
        pub fn ask(&self, call: Call, port: usize, data: &[u8], answer: &mut Vec<u8>) -> i32 {
            const FAILED: i32 = -2;
            self.tell(call, port, data);
            match self.read(answer) {
                Ok(result) if result > FAILED => return result,
                Ok(result) => {
                    *self.ended.borrow_mut() = Some(Ended { succeeded: result != FAILED, data: answer.clone() })
                }
                Err(_) => {} // The worker has given this run up, and knows why.
            }
            self.stop()
        }

        fn read(&self, answer: &mut Vec<u8>) -> io::Result<i32> {
            let (mut answers, mut header) = (&self.answers, [[0; 4]; 2]);
            answers.read_exact(header.as_flattened_mut())?;
            answer.resize(u32::from_le_bytes(header[1]) as usize, 0);
            answers.read_exact(answer).map(|()| i32::from_le_bytes(header[0]))
        }

        /// Ends the run: with the process, or else by unwinding to the test.
        pub fn stop(&self) -> ! {
            if self.is_test {
                std::panic::resume_unwind(Box::new(()));
            }
            std::process::exit(1)
        }
    }
}
