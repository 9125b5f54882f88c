//! One run of the job: its input, its outputs and its failure.

use std::cell::{Cell, OnceCell, RefCell};
use std::fmt::Display;
use std::panic::{self, Location};
use std::rc::{Rc, Weak};
use std::sync::Once;

use crate::codec::{Codec, Record};
use crate::graph::{Route, Wiring, Writer};
use crate::host::{self, BATCH, Call, Host};

type Hooks = RefCell<Vec<Box<dyn FnMut()>>>;

pub struct Task {
    pub host: Rc<Host>,
    /// Is set once the steps are connected and the host has chosen a stage.
    pub wiring: OnceCell<Wiring>,
    /// How many records of the latest batch have been started on.
    pub record: Cell<usize>,
    /// The bytes of input so far.
    pub taken: Cell<usize>,
    pub file: RefCell<Option<Rc<str>>>,
    ended: Cell<bool>,
    /// Steps are opened from the last to the first, so both lists run backwards.
    pub before_batch: Hooks,
    pub at_end: Hooks,
}

thread_local! {
    static CURRENT: RefCell<Weak<Task>> = const { RefCell::new(Weak::new()) };
}

impl Task {
    /// Until it is dropped, the task reports any panic of this thread.
    pub fn start(host: Rc<Host>) -> Rc<Self> {
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let usual = panic::take_hook();
            panic::set_hook(Box::new(move |info| {
                usual(info);
                if let Some(task) = CURRENT.with_borrow(Weak::upgrade) {
                    let payload = info.payload();
                    let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref().copied());
                    task.report(&format!("panic: {}", text.unwrap_or("a value that is no text")), info.location());
                }
            }));
        });
        let (wiring, record, taken, file, ended, before_batch, at_end) = Default::default();
        let task = Rc::new(Self { host, wiring, record, taken, file, ended, before_batch, at_end });
        CURRENT.set(Rc::downgrade(&task));
        task
    }

    #[cfg(not(target_family = "wasm"))]
    pub fn forget_current() {
        CURRENT.take();
    }

    fn report(&self, message: &str, at: Option<&Location<'_>>) {
        const LONGEST: usize = 4 << 10;
        let mut failure = Writer::default();
        failure.text(&message.as_bytes()[..message.len().min(LONGEST)]).text(at.map(source_line).unwrap_or_default());
        self.host.tell(Call::Fail, 0, &failure.text("").number(self.record.get()).0);
    }

    pub fn wiring(&self) -> &Wiring {
        self.wiring.get().expect("only the closure of a step can use this")
    }

    pub fn ask(&self, call: Call, port: usize, data: &[u8]) -> Vec<u8> {
        let mut answer = Vec::new();
        self.host.ask(call, port, data, &mut answer);
        answer
    }

    /// Replaces `batch` with the next one of the input, and returns false at the end.
    pub fn next_batch(&self, batch: &mut Vec<u8>) -> bool {
        if !self.ended.get() {
            run(&self.before_batch);
            self.record.set(0);
            self.file.take();
            self.host.ask(Call::Next, 0, &[], batch);
            self.taken.set(self.taken.get().wrapping_add(batch.len()));
            self.ended.set(batch.is_empty());
        }
        !self.ended.get()
    }

    /// Passes on each record of the input, with its key.
    pub fn each_record(&self, mut take: impl FnMut(&host::Record<'_>)) {
        let (mut batch, mut last_key) = (Vec::new(), Vec::new());
        while self.next_batch(&mut batch) {
            let mut key = &last_key[..];
            for (i, record) in host::records(&batch).enumerate() {
                self.record.set(i + 1);
                key = record.key.unwrap_or(key);
                take(&host::Record { key: Some(key), ..record });
            }
            last_key = key.to_vec();
        }
    }

    /// Passes on all that a table has for the keys that were last sent to it.
    pub fn each_of_table(&self, port: usize, mut take: impl FnMut(&host::Record<'_>)) {
        let mut batch = Vec::new();
        loop {
            self.host.ask(Call::Receive, port, &[], &mut batch);
            if batch.is_empty() {
                return;
            }
            host::records(&batch).for_each(|record| take(&record));
        }
    }

    pub fn finish(&self) {
        run(&self.at_end);
    }
}

fn run(hooks: &Hooks) {
    hooks.borrow_mut().iter_mut().rev().for_each(|hook| hook());
}

pub fn source_line(at: &Location<'_>) -> String {
    format!("{}:{}", at.file().rsplit('/').next().unwrap_or_default(), at.line())
}

/// Takes the records of a dataset, in a running task.
pub type Emit<T> = Box<dyn FnMut(T)>;

/// One call that adds to the graph.
#[derive(Clone)]
pub struct Step {
    pub task: Rc<Task>,
    pub verb: &'static str,
    pub at: &'static Location<'static>,
}

impl Step {
    pub fn fail(&self, message: impl Display) -> ! {
        self.task.report(&message.to_string(), Some(self.at));
        self.task.host.stop()
    }

    pub fn check<T>(&self, result: Result<T, impl Display>) -> T {
        result.unwrap_or_else(|error| self.fail(error))
    }

    pub fn decode_each<T: Record>(&self, codec: &Codec<T>, mut emit: impl FnMut(T)) {
        self.task.each_record(|record| emit(self.check(codec.decode(record))));
    }

    /// Returns what sends records to an output, in batches. `encode` adds one.
    pub fn writer<T>(&self, route: Route, mut encode: impl FnMut(&mut Vec<u8>, T) + 'static) -> Emit<T> {
        let Route::Output(port) = route else { self.fail("the host gave no output to a step that needs one") };
        let outputs = self.task.wiring().routes.values().filter(|route| matches!(route, Route::Output(_))).count();
        let limit = (BATCH / outputs.max(2)).max(4 << 10);
        let (batch, host) = (Rc::new(RefCell::new(Vec::new())), self.task.host.clone());
        let send = move |batch: &mut Vec<u8>| {
            if !batch.is_empty() {
                host.tell(Call::Send, port, batch);
                batch.clear();
            }
        };
        let (rest, send_rest) = (batch.clone(), send.clone());
        self.task.at_end.borrow_mut().push(Box::new(move || send_rest(&mut rest.borrow_mut())));
        Box::new(move |record| {
            let batch = &mut *batch.borrow_mut();
            encode(batch, record);
            if batch.len() >= limit {
                send(batch);
            }
        })
    }

    pub fn record_writer<T: Record>(&self, route: Route, codec: &Rc<Codec<T>>) -> Emit<T> {
        let (step, codec) = (self.clone(), codec.clone());
        self.writer(route, move |batch, record| step.check(codec.encode(batch, &record)))
    }
}
