//! The steps that take one record at a time.

use std::rc::Rc;

use crate::codec::Record;
use crate::flow::Flow;
use crate::{Job, Result};

/// Records that are spread over a job's tasks. However many steps use a dataset, it is computed once.
pub struct Dataset<T> {
    pub(crate) job: Job,
    pub(crate) flow: Rc<Flow<T>>,
}

impl<T> Clone for Dataset<T> {
    fn clone(&self) -> Self {
        Self { job: self.job.clone(), flow: self.flow.clone() }
    }
}

impl<T: Clone + 'static> Dataset<T> {
    /// Returns what `change` makes of each record.
    #[track_caller]
    pub fn map<U: Clone + 'static>(&self, mut change: impl FnMut(T) -> U + 'static) -> Dataset<U> {
        self.then(&self.job.step("map"), false, |mut emit| Box::new(move |record| emit(change(record))))
    }

    /// Is [`Self::map`] for a closure that can fail. An error fails the job, with the input's file and line.
    #[track_caller]
    pub fn try_map<U: Clone + 'static>(&self, mut change: impl FnMut(T) -> Result<U> + 'static) -> Dataset<U> {
        let step = self.job.step("try_map");
        self.then(&step.clone(), false, |mut emit| Box::new(move |record| emit(step.check(change(record)))))
    }

    /// Returns all that `expand` makes of each record. It may return an `Option`, a `Vec` or an iterator.
    #[track_caller]
    pub fn flat_map<I>(&self, mut expand: impl FnMut(T) -> I + 'static) -> Dataset<I::Item>
    where
        I: IntoIterator<Item: Clone + 'static>,
    {
        let step = self.job.step("flat_map");
        self.then(&step, false, |mut emit| Box::new(move |record| expand(record).into_iter().for_each(&mut emit)))
    }

    /// Returns the records that `each` emits. It is the most general step: `each` can fail, and can borrow from its record.
    #[track_caller]
    pub fn process<U: Clone + 'static>(
        &self,
        mut each: impl FnMut(T, &mut dyn FnMut(U)) -> Result + 'static,
    ) -> Dataset<U> {
        let step = self.job.step("process");
        self.then(&step.clone(), false, |mut emit| Box::new(move |record| step.check(each(record, &mut *emit))))
    }

    /// Returns the records that `keep` accepts. [`Input::only`](crate::Input::only) is faster, where it will do.
    #[track_caller]
    pub fn filter(&self, mut keep: impl FnMut(&T) -> bool + 'static) -> Self {
        self.then(&self.job.step("filter"), true, |mut emit| {
            Box::new(move |record| {
                if keep(&record) {
                    emit(record);
                }
            })
        })
    }

    /// Returns each record as the value of a pair, with the key that `key` gives it.
    #[track_caller]
    pub fn key_by<K: Clone + 'static>(&self, mut key: impl FnMut(&T) -> K + 'static) -> Dataset<(K, T)> {
        self.then(&self.job.step("key_by"), false, |mut emit| Box::new(move |record| emit((key(&record), record))))
    }
}

impl<K: Clone + 'static, V: Clone + 'static> Dataset<(K, V)> {
    /// Returns the values of the pairs.
    #[track_caller]
    pub fn values(&self) -> Dataset<V> {
        self.then(&self.job.step("values"), false, |mut emit| Box::new(move |(_, value)| emit(value)))
    }
}

impl<T: Record> Dataset<T> {
    /// Returns the records of both datasets, duplicates included, in no particular order.
    #[track_caller]
    pub fn union(&self, other: &Self) -> Self {
        Self::pass(&self.job.step("union"), &[self, other], Vec::new())
    }
}
