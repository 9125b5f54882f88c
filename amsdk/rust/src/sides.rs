//! Small results that later steps can see all of.

use std::cell::OnceCell;
use std::rc::Rc;

use crate::Dataset;
use crate::codec::{Codec, Purpose, Record, matched};
use crate::graph::Op;
use crate::host::Call;
use crate::task::Step;

/// A [`Side`] or a [`Table`]. A worker fetches it once, however many tasks it runs.
pub trait SideInput {
    #[doc(hidden)]
    fn node(&self) -> usize;
}

/// A result that the steps after [`Dataset::using`] can use as an ordinary value.
pub struct Side<T> {
    node: usize,
    value: Rc<OnceCell<T>>,
    fetch: Rc<dyn Fn() -> T>,
}

impl<T> Side<T> {
    /// Returns the result.
    pub fn value(&self) -> &T {
        self.value.get_or_init(&*self.fetch)
    }
}

impl<T> Clone for Side<T> {
    fn clone(&self) -> Self {
        Self { node: self.node, value: self.value.clone(), fetch: self.fetch.clone() }
    }
}

impl<T> SideInput for Side<T> {
    fn node(&self) -> usize {
        self.node
    }
}

/// Pairs that the steps after [`Dataset::using`] can look up by key. The worker holds them, and not the job's code.
#[derive(Clone)]
pub struct Table<K, V> {
    node: usize,
    step: Step,
    keys: Rc<Codec<(K, ())>>,
    values: std::marker::PhantomData<V>,
}

impl<K: Record, V: Record> Table<K, V> {
    /// Returns the value of a key. The job fails if there are several.
    pub fn get(&self, key: &K) -> Option<V> {
        let (step, port, mut batch, mut value) = (&self.step, self.step.port(self.node), Vec::new(), None);
        step.check(self.keys.encode(&mut batch, &(key, ())));
        step.task.host.tell(Call::Send, port, &batch);
        step.task.each_of_table(port, |found| {
            if value.is_some() {
                step.fail("the table has several values for a key: combine them first, or use join");
            }
            value = step.check(matched(found.value));
        });
        value
    }
}

impl<K, V> SideInput for Table<K, V> {
    fn node(&self) -> usize {
        self.node
    }
}

impl Step {
    fn port(&self, node: usize) -> usize {
        let port = self.task.wiring.get().and_then(|wiring| wiring.sides.get(&node).copied());
        port.unwrap_or_else(|| self.fail(format!("only a step after `using` can use the result of {}", self.verb)))
    }
}

impl<T: Record> Dataset<T> {
    /// Returns the same records, once the side inputs are complete. The closures of all steps after it may use them.
    #[track_caller]
    pub fn using(&self, sides: &[&dyn SideInput]) -> Self {
        Self::pass(&self.job.step("using"), &[self], sides.iter().map(|side| side.node()).collect())
    }

    /// Returns all records of a small dataset, in ascending order.
    #[track_caller]
    pub fn collect(&self) -> Side<Vec<T>> {
        self.gather(self.job.step("collect"), |_, all| all)
    }

    /// Returns the one record of a dataset, such as a [`Self::total`]. The job fails if there are more, or none.
    #[track_caller]
    pub fn single(&self) -> Side<T> {
        self.gather(self.job.step("single"), |step, all| match <[T; 1]>::try_from(all) {
            Ok([only]) => only,
            Err(all) => step.fail(format!("single was given {} records: use collect for any number", all.len())),
        })
    }

    fn gather<S: 'static>(&self, step: Step, finish: fn(&Step, Vec<T>) -> S) -> Side<S> {
        let unkeyed = self.then(&step, false, |mut emit| Box::new(move |record| emit(((), record))));
        let (node, codec) =
            (self.job.add::<()>(&step, Op::Gather { keyed: false }).flow.node, step.codec(Purpose::Sorted));
        unkeyed.write_to(node, &step, &codec);
        let fetch = move || {
            let mut all = Vec::new();
            step.task.each_of_table(step.port(node), |record| all.push(step.check(codec.part(record.value))));
            finish(&step, all)
        };
        Side { node, value: Rc::default(), fetch: Rc::new(fetch) }
    }
}

impl<K: Record, V: Record> Dataset<(K, V)> {
    /// Returns a table of pairs whose keys all differ. To match every record against it, a join is faster.
    #[track_caller]
    pub fn lookup(&self) -> Table<K, V> {
        let step = self.job.step("lookup");
        let node = self.job.add::<()>(&step, Op::Gather { keyed: true }).flow.node;
        self.write_to(node, &step, &step.marked_codec());
        Table { node, keys: step.codec(Purpose::Matched), step, values: std::marker::PhantomData }
    }
}
