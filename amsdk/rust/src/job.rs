//! A job's graph, and what its steps can ask of the cluster.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::panic::Location;
use std::rc::Rc;

use crate::graph::{self, Inlet, Node, Wiring};
use crate::host::{self, Call, Host};
use crate::task::{Step, Task};

const MAX_PARAMETERS: usize = 100;
const MAX_NAME: usize = 512;

/// Runs the job that `connect` describes. Call it from the main function.
pub fn main(connect: impl FnOnce(&Job)) {
    serve(Rc::new(Host::connect()), connect);
}

pub fn serve(host: Rc<Host>, connect: impl FnOnce(&Job)) {
    let task = Task::start(host);
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let batch = task.ask(Call::Params, 0, &[]);
    let params =
        host::records(&batch).map(|record| (text(record.key.unwrap_or_default()), text(record.value))).collect();
    let (nodes, starts, counters, asked) = Default::default();
    let job = Job(Rc::new(Parts { task: task.clone(), params, asked, nodes, starts, counters }));
    connect(&job);

    let plan = graph::encode(&job.0.nodes.take(), &job.0.asked.borrow());
    if task.host.ask(Call::Plan, 0, &plan, &mut Vec::new()) >= 0 {
        let wiring = task.wiring.get_or_init(|| Wiring::parse(&task.ask(Call::Wiring, 0, &[])));
        job.0.starts.take().remove(&wiring.start).expect("the host chose a start that the job does not have")();
        task.finish();
        if wiring.counts {
            job.report_counters();
        }
    }
    task.host.tell(Call::Done, 0, &[]);
}

/// The steps that are being connected. A clone is the same job, for a closure to keep.
#[derive(Clone)]
pub struct Job(pub(crate) Rc<Parts>);

pub struct Parts {
    task: Rc<Task>,
    params: HashMap<String, String>,
    /// The parameters that the job has asked for, to be offered to its users.
    asked: RefCell<Vec<String>>,
    counters: RefCell<BTreeMap<String, Counter>>,
    pub nodes: RefCell<Vec<Node>>,
    pub starts: RefCell<HashMap<Inlet, Box<dyn FnOnce()>>>,
}

impl Job {
    /// Returns the value that was given as `--param name=value`.
    pub fn param(&self, name: &str) -> Option<&str> {
        let mut asked = self.0.asked.borrow_mut();
        if asked.len() < MAX_PARAMETERS && name.len() <= MAX_NAME && !asked.iter().any(|known| known == name) {
            asked.push(name.into());
        }
        self.0.params.get(name).map(String::as_str)
    }

    /// Returns the contents of a file that was sent with `--file`, and fails the job if there is none.
    ///
    /// Every task connects the steps, so put a large file behind a [`std::cell::LazyCell`].
    pub fn side_file(&self, name: &str) -> Vec<u8> {
        self.0.task.ask(Call::SideFile, 0, name.as_bytes())
    }

    /// Returns the path of the file that the record in hand came from. After a shuffle it is empty.
    pub fn current_file(&self) -> Rc<str> {
        let ask = || String::from_utf8_lossy(&self.0.task.ask(Call::File, 0, &[])).into();
        self.0.task.file.borrow_mut().get_or_insert_with(ask).clone()
    }

    /// Returns the number of a loop's running round, from 1. Outside a loop it is 0.
    pub fn round(&self) -> usize {
        self.0.task.wiring.get().map_or(0, |wiring| wiring.round)
    }

    /// Returns the counter of the given name.
    pub fn counter(&self, name: &str) -> Counter {
        let new = || Counter { task: self.0.task.clone(), total: Rc::default() };
        self.0.counters.borrow_mut().entry(name.into()).or_insert_with(new).clone()
    }

    fn report_counters(&self) {
        let mut batch = Vec::new();
        for (name, counter) in self.0.counters.borrow().iter() {
            let total = counter.total.get();
            let carry = (total - i128::from(total as i64)) >> 64;
            host::append_record(
                &mut batch,
                name.as_bytes(),
                [total as i64, carry as i64].map(i64::to_le_bytes).as_flattened(),
            );
        }
        self.0.task.host.tell(Call::Count, 0, &batch);
    }

    #[track_caller]
    pub(crate) fn step(&self, verb: &'static str) -> Step {
        assert!(
            self.0.task.wiring.get().is_none(),
            "a running task called {verb}: connect all steps before the job runs"
        );
        Step { task: self.0.task.clone(), verb, at: Location::caller() }
    }
}

/// A total over all of a job's tasks, which its report shows. A task that runs twice counts once.
#[derive(Clone)]
pub struct Counter {
    task: Rc<Task>,
    total: Rc<Cell<i128>>,
}

impl Counter {
    /// Adds to the counter. It does nothing while the job's steps are being connected.
    pub fn add(&self, amount: i64) {
        if self.task.wiring.get().is_some() {
            self.total.set(self.total.get() + i128::from(amount));
        }
    }
}
