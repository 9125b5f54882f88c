//! Hash joins. The host holds one side, or shuffles both, and finds the matches.

use std::cell::RefCell;
use std::rc::Rc;

use crate::Dataset;
use crate::codec::{Codec, Purpose, Record, cut_marked, matched};
use crate::flow::Flow;
use crate::graph::{JoinKind, Op, Route};
use crate::host::{BATCH, Call};
use crate::task::{Emit, Step};

impl<K: Record, L: Record> Dataset<(K, L)> {
    /// Returns a result for each pair here and each pair of `right` that have the same key, in no particular order.
    /// As in SQL, a key that holds a `None` matches nothing.
    #[track_caller]
    pub fn join<R: Record>(&self, right: &Dataset<(K, R)>) -> Dataset<(K, (L, R))> {
        self.join_as(&self.job.step("join"), JoinKind::Inner, right, |key, left, right| Some((key, (left, right?))))
    }

    /// Is [`Self::join`] with a further result for each pair here that has no match.
    #[track_caller]
    #[allow(clippy::type_complexity)] // It is clearer than a name would be.
    pub fn left_join<R: Record>(&self, right: &Dataset<(K, R)>) -> Dataset<(K, (L, Option<R>))> {
        self.join_as(&self.job.step("left_join"), JoinKind::Left, right, |key, left, right| Some((key, (left, right))))
    }

    /// Returns the pairs whose key `right` has, each once.
    #[track_caller]
    pub fn semi_join<R: Clone + 'static>(&self, right: &Dataset<(K, R)>) -> Self {
        self.filter_by_keys(&self.job.step("semi_join"), JoinKind::Semi, right)
    }

    /// Returns the pairs that [`Self::semi_join`] does not.
    #[track_caller]
    pub fn anti_join<R: Clone + 'static>(&self, right: &Dataset<(K, R)>) -> Self {
        self.filter_by_keys(&self.job.step("anti_join"), JoinKind::Anti, right)
    }

    fn filter_by_keys<R: Clone + 'static>(&self, step: &Step, kind: JoinKind, right: &Dataset<(K, R)>) -> Self {
        let keys = right.then(step, true, |mut emit| Box::new(move |(key, _)| emit((key, ()))));
        self.join_as(step, kind, &keys, |key, left, _| Some((key, left)))
    }

    fn join_as<R: Record, T: Clone + 'static>(
        &self,
        step: &Step,
        kind: JoinKind,
        right: &Dataset<(K, R)>,
        result: fn(K, L, Option<R>) -> Option<T>,
    ) -> Dataset<T> {
        let out = self.job.add(step, Op::Join(kind));
        let out = right.side_of(self.side_of(out, result), move |key, right, left| result(key, left?, Some(right)));
        let keys = step.codec::<(K, ())>(Purpose::Matched);
        // In the stage that joins partitions, each value is the left one and then the right one.
        out.starts(None, move |flow| {
            let (step, mut emit) = (&flow.step, flow.emitter());
            step.task.each_record(|record| {
                let (key, mut values) = (step.check(keys.part(record.key.unwrap_or_default())), record.value);
                let left = step.check(cut_marked(&mut values));
                left.and_then(|left| result(key, left, step.check(matched(values)))).into_iter().for_each(&mut emit);
            });
        })
    }

    /// Makes these pairs a side of a join. They are written, or else looked up in a table of the other side.
    fn side_of<W: Record, T: Clone + 'static>(
        &self,
        join: Dataset<T>,
        result: impl Fn(K, L, Option<W>) -> Option<T> + Copy + 'static,
    ) -> Dataset<T> {
        let (flow, codec) = (join.flow.clone(), join.flow.step.marked_codec::<K, L>());
        let open = move |flow: &Flow<T>, codec: &Rc<Codec<(K, L)>>, route| match route {
            Route::Table(port) => {
                let mut emit = flow.shared_emitter();
                Probe::open(&flow.step, port, move |key, value, found| {
                    result(key, value, found).into_iter().for_each(&mut emit)
                })
            }
            _ => flow.step.record_writer(route, codec),
        };
        let fed = codec.clone();
        let input = Some(self.feed(flow.node, codec.schema.clone(), move |route| open(&flow, &fed, route)));
        join.starts(input, move |flow| {
            flow.step.decode_each(&codec, open(flow, &codec, flow.step.task.wiring().routes[&(flow.node, input)]));
        })
    }
}

/// Joins pairs with a table that the host holds. The pairs wait here while the host looks up a batch of their keys.
struct Probe<K, V, W> {
    step: Step,
    port: usize,
    keys: Vec<u8>,
    /// Each with the task's record, for a failure to name.
    waiting: Vec<(K, V, usize)>,
    emit: Box<dyn FnMut(K, V, Option<W>)>,
}

impl<K: Record, V: Record, W: Record> Probe<K, V, W> {
    fn open(step: &Step, port: usize, emit: impl FnMut(K, V, Option<W>) + 'static) -> Emit<(K, V)> {
        const MOST_WAITING: usize = 2048;
        let probe = Self { step: step.clone(), port, keys: Vec::new(), waiting: Vec::new(), emit: Box::new(emit) };
        let (probe, codec) = (Rc::new(RefCell::new(probe)), step.codec::<(K, ())>(Purpose::Matched));
        for hooks in [&step.task.before_batch, &step.task.at_end] {
            let probe = probe.clone();
            hooks.borrow_mut().push(Box::new(move || probe.borrow_mut().flush()));
        }
        Box::new(move |(key, value)| {
            let probe = &mut *probe.borrow_mut();
            probe.step.check(codec.encode(&mut probe.keys, &(&key, ())));
            probe.waiting.push((key, value, probe.step.task.record.get()));
            if probe.waiting.len() == MOST_WAITING || probe.keys.len() >= BATCH {
                probe.flush();
            }
        })
    }

    fn flush(&mut self) {
        if self.waiting.is_empty() {
            return;
        }
        let (task, in_hand) = (&self.step.task, self.step.task.record.get());
        task.host.tell(Call::Send, self.port, &self.keys);
        task.each_of_table(self.port, |found| {
            let position = found.key.and_then(|key| key.try_into().ok()).map_or(0, u64::from_be_bytes);
            let (key, value, record) = self.waiting[position as usize].clone();
            task.record.set(record);
            (self.emit)(key, value, self.step.check(matched(found.value)));
        });
        task.record.set(in_hand);
        self.keys.clear();
        self.waiting.clear();
    }
}
