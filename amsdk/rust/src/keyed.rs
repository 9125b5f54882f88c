//! The steps that bring a key's pairs together.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use crate::agg::{self, Number, Value};
use crate::codec::{Codec, Purpose, Record, Tracer};
use crate::graph::{Combiner, Kind, Op, Sink};
use crate::task::{Emit, Step};
use crate::{Dataset, Result, host};

impl<K: Record, V: Record> Dataset<(K, V)> {
    /// Returns the sum of each key's values. One that does not fit in `V` fails the job.
    #[track_caller]
    pub fn sum(&self) -> Self
    where
        V: Number + Value<Plain = V>,
    {
        let step = self.job.step("sum");
        let combiner = match step.check(Tracer::fields::<V>())[0].kind {
            Kind::Int => Combiner::SumInt,
            Kind::Uint => Combiner::SumUint,
            _ => return self.aggregate_as(&step, false, agg::sum(V::clone)),
        };
        self.through(&step, Purpose::Sorted, Op::Exchange { sink: Sink { combiner, ..Sink::default() }, plain: true })
    }

    /// Returns how many values each key has.
    #[track_caller]
    pub fn count(&self) -> Dataset<(K, i64)> {
        self.aggregate_as(&self.job.step("count"), false, agg::count())
    }

    /// Returns each key's values merged two at a time. Most of that is done before the shuffle, so `merge`
    /// must give the same result in any order and grouping.
    #[track_caller]
    pub fn combine(&self, merge: impl Fn(V, V) -> V + 'static) -> Self {
        let (step, merge) = (self.job.step("combine"), Rc::new(merge));
        let (early, merge_early) = (step.clone(), merge.clone());
        let merged = self.then(&step, true, move |emit| Merger::open(early, merge_early, emit));
        merged.reduce_as(&step, move |key, values, emit| {
            values.reduce(&*merge).into_iter().for_each(|total| emit((key.clone(), total)));
            Ok(())
        })
    }

    /// Calls `each` once for every key, and returns the records that it emits. A key's values come in ascending
    /// order. They are streamed, so there may be more than fit in memory.
    #[track_caller]
    pub fn reduce<U: Clone + 'static>(
        &self,
        each: impl FnMut(K, &mut dyn Iterator<Item = V>, &mut dyn FnMut(U)) -> Result + 'static,
    ) -> Dataset<U> {
        self.reduce_as(&self.job.step("reduce"), each)
    }

    fn reduce_as<U: Clone + 'static>(
        &self,
        step: &Step,
        mut each: impl FnMut(K, &mut dyn Iterator<Item = V>, &mut dyn FnMut(U)) -> Result + 'static,
    ) -> Dataset<U> {
        let codec = step.codec(Purpose::Sorted);
        let out = self.job.add(step, Op::Exchange { sink: Sink::default(), plain: false });
        self.write_to(out.flow.node, step, &codec);
        out.starts(None, move |flow| {
            let mut emit = flow.emitter();
            let mut groups = Groups { step: &flow.step, codec: &codec, batch: Vec::new(), at: 0, first: None };
            while let Some(key) = groups.next_key() {
                flow.step.check(each(key, &mut groups, &mut *emit));
            }
        })
    }

    /// Returns the pairs in order of key and then of value, across all parts. [`Desc`](crate::Desc) reverses the order.
    #[track_caller]
    pub fn sort(&self) -> Self {
        let sink = Sink { by_range: true, ..Sink::default() };
        self.through(&self.job.step("sort"), Purpose::Sorted, Op::Exchange { sink, plain: true })
    }

    /// Returns the first `k` pairs that [`Self::sort`] would, in one part.
    #[track_caller]
    pub fn top_k(&self, k: usize) -> Self {
        assert!(k > 0, "top_k needs a k of at least 1");
        let sink = Sink { single: true, limit: k, ..Sink::default() };
        self.through(&self.job.step("top_k"), Purpose::Sorted, Op::Exchange { sink, plain: true })
    }
}

impl<T: Record> Dataset<T> {
    /// Returns each different record once.
    #[track_caller]
    pub fn distinct(&self) -> Self {
        self.distinct_as(&self.job.step("distinct"))
    }

    pub(crate) fn distinct_as(&self, step: &Step) -> Self {
        let keys = self.then(step, false, |mut emit| Box::new(move |record| emit((record, ()))));
        let sink = Sink { combiner: Combiner::Aggregated, ..Sink::default() };
        let once = keys.through(step, Purpose::Matched, Op::Exchange { sink, plain: false });
        once.then(step, false, |mut emit| Box::new(move |(record, ())| emit(record)))
    }
}

/// A place in a shuffle. As an iterator it yields the values of the current key.
struct Groups<'a, K, V> {
    step: &'a Step,
    codec: &'a Codec<(K, V)>,
    batch: Vec<u8>,
    at: usize,
    first: Option<V>,
}

impl<K: Record, V: Record> Groups<'_, K, V> {
    /// Takes the next record, unless it starts a key and that is not wanted.
    fn take(&mut self, may_start_key: bool) -> Option<host::Record<'_>> {
        let task = &self.step.task;
        if self.at == self.batch.len() {
            self.at = 0;
            task.next_batch(&mut self.batch);
        }
        let mut rest = &self.batch[self.at..];
        let record = host::cut_record(&mut rest).filter(|record| may_start_key || record.key.is_none())?;
        self.at = self.batch.len() - rest.len();
        task.record.set(task.record.get() + 1);
        Some(record)
    }

    fn next_key(&mut self) -> Option<K> {
        while self.take(false).is_some() {}
        let (step, codec) = (self.step, self.codec);
        let (key, value) = step.check(codec.decode(&self.take(true)?));
        self.first = Some(value);
        Some(key)
    }
}

impl<K: Record, V: Record> Iterator for Groups<'_, K, V> {
    type Item = V;

    fn next(&mut self) -> Option<V> {
        let (step, codec) = (self.step, self.codec);
        self.first.take().or_else(|| self.take(false).map(|record| step.check(codec.part(record.value))))
    }
}

/// Holds one value for each key that it has met, until it runs short of memory.
struct Merger<K, V> {
    /// By their encoded keys. A pair is `None` only while it is being merged.
    held: HashMap<Vec<u8>, Option<(K, V)>>,
    size: usize,
    /// The task's input at the last flush.
    flushed: usize,
    emit: Emit<(K, V)>,
}

impl<K: Record, V: Record> Merger<K, V> {
    fn open(step: Step, merge: Rc<impl Fn(V, V) -> V + 'static>, emit: Emit<(K, V)>) -> Emit<(K, V)> {
        let (task, keys) = (step.task.clone(), step.codec::<(K, ())>(Purpose::Sorted));
        let room = (task.wiring().memory / 8) as usize;
        // A value that owns memory may grow with every merge, by about the size of its input.
        let most_input = if std::mem::needs_drop::<V>() { room / 4 } else { usize::MAX };
        let merger = Rc::new(RefCell::new(Self { held: HashMap::new(), size: 0, flushed: 0, emit }));
        let (rest, mut encoded) = (merger.clone(), Vec::new());
        task.at_end.borrow_mut().push(Box::new(move || rest.borrow_mut().flush()));
        Box::new(move |(key, value)| {
            let merger = &mut *merger.borrow_mut();
            encoded.clear();
            step.check(keys.encode(&mut encoded, &(&key, ())));
            if let Some(pair) = merger.held.get_mut(&encoded) {
                *pair = pair.take().map(|(key, total)| (key, merge(total, value)));
            } else {
                merger.size += 2 * (encoded.len() + size_of::<(Vec<u8>, K, V)>());
                merger.held.insert(encoded.clone(), Some((key, value)));
            }
            if merger.size > room || task.taken.get().wrapping_sub(merger.flushed) > most_input {
                merger.flushed = task.taken.get();
                merger.flush();
            }
        })
    }

    fn flush(&mut self) {
        self.held.drain().filter_map(|(_, pair)| pair).for_each(&mut self.emit);
        self.size = 0;
    }
}
