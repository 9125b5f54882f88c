//! How records get from step to step. In a task, the source pushes each record to the steps and outputs that use it,
//! and each step pushes on what it emits. So a step runs once for a record, however many outputs it leads to.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use crate::codec::{Codec, Purpose, Record};
use crate::graph::{Inlet, Node, Op, Route, Schema};
use crate::task::{Emit, Step, source_line};
use crate::{Dataset, Job};

type Open<T> = Box<dyn FnOnce(Route) -> Emit<T>>;

/// A node, with the type of its records.
pub struct Flow<T> {
    pub node: usize,
    pub step: Step,
    uses: RefCell<Vec<(Inlet, Open<T>)>>,
    shared: OnceCell<Rc<RefCell<Emit<T>>>>,
}

impl<T: Clone + 'static> Flow<T> {
    /// Returns what passes a record to all its uses in the running stage. Call it once.
    pub fn emitter(&self) -> Emit<T> {
        let routes = &self.step.task.wiring().routes;
        let running =
            self.uses.take().into_iter().filter_map(|(inlet, open)| routes.get(&inlet).map(|route| open(*route)));
        let mut others: Vec<_> = running.collect();
        let mut last = others.pop().unwrap_or_else(|| Box::new(drop));
        if others.is_empty() {
            return last;
        }
        Box::new(move |record| {
            others.iter_mut().for_each(|emit| emit(record.clone()));
            last(record);
        })
    }

    /// Is [`Self::emitter`] for a node that several inputs may lead to.
    pub fn shared_emitter(&self) -> Emit<T> {
        let emit = self.shared.get_or_init(|| Rc::new(RefCell::new(self.emitter()))).clone();
        Box::new(move |record| emit.borrow_mut()(record))
    }
}

impl Step {
    pub fn codec<T: Record>(&self, purpose: Purpose) -> Rc<Codec<T>> {
        Rc::new(self.check(Codec::new(purpose)))
    }

    pub fn marked_codec<K: Record, V: Record>(&self) -> Rc<Codec<(K, V)>> {
        Rc::new(self.check(Codec::new(Purpose::Matched)).marked())
    }
}

impl Job {
    /// Adds a node, and returns the records that it yields.
    pub(crate) fn add<T>(&self, step: &Step, op: Op) -> Dataset<T> {
        let nodes = &mut self.0.nodes.borrow_mut();
        nodes.push(Node { name: format!("{} {}", step.verb, source_line(step.at)), op, inputs: Vec::new() });
        let flow =
            Flow { node: nodes.len() - 1, step: step.clone(), uses: RefCell::default(), shared: OnceCell::new() };
        Dataset { job: self.clone(), flow: Rc::new(flow) }
    }
}

impl<T: Clone + 'static> Dataset<T> {
    /// Makes these records the next input of a node, and returns its number. If they are written, it is with `schema`.
    pub(crate) fn feed(&self, node: usize, schema: Schema, open: impl FnOnce(Route) -> Emit<T> + 'static) -> usize {
        let inputs = &mut self.job.0.nodes.borrow_mut()[node].inputs;
        self.flow.uses.borrow_mut().push(((node, Some(inputs.len())), Box::new(open)));
        inputs.push((self.flow.node, schema));
        inputs.len() - 1
    }

    /// Says how a task reads its input, if its stage starts at this node or at one of that node's inputs.
    pub(crate) fn starts(self, input: Option<usize>, read: impl FnOnce(&Flow<T>) + 'static) -> Self {
        let flow = self.flow.clone();
        self.job.0.starts.borrow_mut().insert((flow.node, input), Box::new(move || read(&flow)));
        self
    }

    /// Adds a step. In a task that runs it, `open` returns its function for each record.
    pub(crate) fn then<U: Clone + 'static>(
        &self,
        step: &Step,
        drops: bool,
        open: impl FnOnce(Emit<U>) -> Emit<T> + 'static,
    ) -> Dataset<U> {
        let out = self.job.add(step, Op::Step { drops });
        let flow = out.flow.clone();
        self.feed(flow.node, Schema::default(), move |_| open(flow.emitter()));
        out
    }
}

impl<T: Record> Dataset<T> {
    /// Makes these records an input of a node that always has them written.
    pub(crate) fn write_to(&self, node: usize, step: &Step, codec: &Rc<Codec<T>>) {
        let (step, codec) = (step.clone(), codec.clone());
        self.feed(node, codec.schema.clone(), move |route| step.record_writer(route, &codec));
    }

    /// Has a stage that starts at this node take its records as the host delivers them.
    pub(crate) fn decoded(self, input: Option<usize>, codec: &Rc<Codec<T>>) -> Self {
        let codec = codec.clone();
        self.starts(input, move |flow| flow.step.decode_each(&codec, flow.emitter()))
    }

    /// Adds a node that has these records written, and yields them in a later stage.
    pub(crate) fn through(&self, step: &Step, purpose: Purpose, op: Op) -> Self {
        let (out, codec) = (self.job.add(step, op), step.codec(purpose));
        self.write_to(out.flow.node, step, &codec);
        out.decoded(None, &codec)
    }

    /// Yields the records of all the inputs as they are. The host may have those of an input kept for a later stage.
    pub(crate) fn pass(step: &Step, inputs: &[&Self], sides: Vec<usize>) -> Self {
        let (out, codec) = (inputs[0].job.add(step, Op::Pass { sides }), step.codec::<T>(Purpose::Kept));
        inputs.iter().fold(out, |out, dataset| {
            let (flow, written) = (out.flow.clone(), codec.clone());
            let input = dataset.feed(flow.node, codec.schema.clone(), move |route| match route {
                Route::Run => flow.shared_emitter(),
                _ => flow.step.record_writer(route, &written),
            });
            out.decoded(Some(input), &codec)
        })
    }
}
