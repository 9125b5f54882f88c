//! What [`Dataset::aggregate`] and [`Dataset::total`] compute: one of these functions, or a tuple of them.
//!
//! ```no_run
//! # use bobbin::{Dataset, Decimal, agg};
//! # #[derive(Clone)] struct Sale { price: Decimal, stars: Option<i64> }
//! # fn f(by_item: Dataset<(String, Sale)>) {
//! let summaries: Dataset<(String, (i64, Decimal, Option<f64>))> =
//!     by_item.aggregate((agg::count(), agg::sum(|s: &Sale| s.price), agg::mean(|s: &Sale| s.stars)));
//! # }
//! ```
//!
//! The host computes them, mostly before the shuffle. As in SQL, they pass over `None`.

use std::marker::PhantomData;
use std::rc::Rc;

use bstr::BString;

use crate::codec::{Encoder, Error, Purpose, Record, Tracer};
use crate::graph::{self, Combiner, Field, Function, Op, Sink};
use crate::task::Step;
use crate::{Dataset, Date, Decimal, Time};

/// A column that an aggregate takes: a number, a text, a boolean, a date or a time, or an option of one.
pub trait Value: Record {
    /// The same without any option.
    type Plain: Record;

    #[doc(hidden)]
    fn plain(self) -> Option<Self::Plain>;
}

/// A type that has sums and means.
pub trait Number {}

macro_rules! values {
    ($($number:ty)*; $($other:ty)*) => {
        $(impl Number for $number {})*
        values!($($number)* $($other)*);
    };
    ($($value:ty)*) => {$(
        impl Value for $value {
            type Plain = Self;

            fn plain(self) -> Option<Self> {
                Some(self)
            }
        }
    )*};
}

values!(i8 i16 i32 i64 isize u8 u16 u32 u64 usize f32 f64 Decimal; bool String BString Date Time);

impl<T: Value<Plain = T>> Value for Option<T> {
    type Plain = T;

    fn plain(self) -> Self {
        self
    }
}

/// One or more aggregates of values of the type `V`. The functions of this module return them.
pub trait Aggregate<V>: 'static {
    /// The result for one key.
    type Output: Record;

    #[doc(hidden)]
    fn plan<K: Record>(&self, plan: &mut Plan<K, V>);

    /// Adds what the aggregates take of a value.
    #[doc(hidden)]
    fn encode(&self, _: &V, _: &mut Encoder<'_>) -> Result<(), Error> {
        Ok(())
    }
}

/// Counts the records.
pub fn count<V>() -> impl Aggregate<V, Output = i64> {
    Count
}

/// Counts the records whose `column` is not `None`.
pub fn count_of<V, C: Value>(column: impl Fn(&V) -> C + 'static) -> impl Aggregate<V, Output = i64> {
    Of(Function::Count, column, PhantomData)
}

/// Counts the different values of a column. It is exact, and takes a shuffle of its own.
pub fn distinct<V: Clone + 'static, C: Value>(column: impl Fn(&V) -> C + 'static) -> impl Aggregate<V, Output = i64> {
    Distinct(Rc::new(column))
}

/// Adds a column up. Floats are not rounded until the end, so their order does not matter.
pub fn sum<V, C: Value<Plain: Number>>(column: impl Fn(&V) -> C + 'static) -> impl Aggregate<V, Output = C::Plain> {
    Of(Function::Sum, column, PhantomData)
}

/// Takes the mean of a column.
pub fn mean<V, C: Value<Plain: Number>>(column: impl Fn(&V) -> C + 'static) -> impl Aggregate<V, Output = Option<f64>> {
    Of(Function::Mean, column, PhantomData)
}

/// Takes the least value of a column.
pub fn min<V, C: Value>(column: impl Fn(&V) -> C + 'static) -> impl Aggregate<V, Output = Option<C::Plain>> {
    Of(Function::Min, column, PhantomData)
}

/// Takes the greatest value of a column.
pub fn max<V, C: Value>(column: impl Fn(&V) -> C + 'static) -> impl Aggregate<V, Output = Option<C::Plain>> {
    Of(Function::Max, column, PhantomData)
}

/// The shuffle that computes some aggregates.
#[doc(hidden)]
pub struct Plan<K, V> {
    step: Step,
    pairs: Dataset<(K, V)>,
    columns: Vec<Field>,
    aggregates: Vec<graph::Aggregate>,
    /// Its further inputs, whose records are only counted.
    counted: Vec<Dataset<(K, ())>>,
}

impl<K, V> Plan<K, V> {
    fn field<T: Record>(&self) -> Field {
        self.step.check(Tracer::fields::<T>()).swap_remove(0)
    }

    fn count(&mut self, input: usize) {
        self.aggregates.push(graph::Aggregate {
            function: Function::Count,
            input,
            column: None,
            result: self.field::<i64>(),
        });
    }
}

struct Count;

impl<V> Aggregate<V> for Count {
    type Output = i64;

    fn plan<K: Record>(&self, plan: &mut Plan<K, V>) {
        plan.count(0);
    }
}

struct Of<F, R>(Function, F, PhantomData<R>);

impl<V, C: Value, F: Fn(&V) -> C + 'static, R: Record> Aggregate<V> for Of<F, R> {
    type Output = R;

    fn plan<K: Record>(&self, plan: &mut Plan<K, V>) {
        let column = Some((plan.columns.len(), plan.field::<C>()));
        plan.columns.push(plan.field::<C>());
        plan.aggregates.push(graph::Aggregate { function: self.0, input: 0, column, result: plan.field::<R>() });
    }

    fn encode(&self, value: &V, to: &mut Encoder<'_>) -> Result<(), Error> {
        self.1(value).serialize(to)
    }
}

struct Distinct<F>(Rc<F>);

impl<V: Clone + 'static, C: Value, F: Fn(&V) -> C + 'static> Aggregate<V> for Distinct<F> {
    type Output = i64;

    fn plan<K: Record>(&self, plan: &mut Plan<K, V>) {
        let (step, column) = (&plan.step, self.0.clone());
        let has_key = !step.check(Tracer::fields::<K>()).is_empty();
        let values = plan.pairs.then(step, true, move |mut emit| {
            Box::new(move |(key, value)| {
                column(&value).plain().into_iter().for_each(|plain| emit((key.clone(), plain)))
            })
        });
        // The key of a total is (), which cannot be a member of another.
        plan.counted.push(if has_key {
            values.distinct_as(step).then(step, false, |mut emit| Box::new(move |(key, _)| emit((key, ()))))
        } else {
            let key: K = step.check(step.codec::<()>(Purpose::Kept).part(&[]));
            let plain = values.then(step, false, |mut emit| Box::new(move |(_, plain)| emit(plain)));
            plain.distinct_as(step).then(step, false, |mut emit| Box::new(move |_| emit((key.clone(), ()))))
        });
        plan.count(plan.counted.len());
    }
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        #[allow(non_snake_case)]
        impl<V, $first: Aggregate<V>, $($rest: Aggregate<V>),*> Aggregate<V> for ($first, $($rest,)*) {
            type Output = ($first::Output, $($rest::Output,)*);

            fn plan<K: Record>(&self, plan: &mut Plan<K, V>) {
                let ($first, $($rest,)*) = self;
                $first.plan(plan);
                $($rest.plan(plan);)*
            }

            fn encode(&self, value: &V, to: &mut Encoder<'_>) -> Result<(), Error> {
                let ($first, $($rest,)*) = self;
                $first.encode(value, to)$(.and_then(|()| $rest.encode(value, to)))*
            }
        }
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J L M);

impl<K: Record, V: Clone + 'static> Dataset<(K, V)> {
    /// Returns one pair for every key, with [aggregates](crate::agg) of its values.
    #[track_caller]
    pub fn aggregate<A: Aggregate<V>>(&self, aggregates: A) -> Dataset<(K, A::Output)> {
        self.aggregate_as(&self.job.step("aggregate"), false, aggregates)
    }

    pub(crate) fn aggregate_as<A: Aggregate<V>>(
        &self,
        step: &Step,
        single: bool,
        aggregates: A,
    ) -> Dataset<(K, A::Output)> {
        let (columns, functions, counted) = Default::default();
        let mut plan = Plan { step: step.clone(), pairs: self.clone(), columns, aggregates: functions, counted };
        aggregates.plan(&mut plan);
        let sink = Sink { combiner: Combiner::Aggregated, single, aggregates: plan.aggregates, ..Sink::default() };
        let (out, keys) =
            (self.job.add(step, Op::Exchange { sink, plain: true }), step.codec::<(K, ())>(Purpose::Sorted));
        let writing = step.clone();
        self.feed(out.flow.node, [keys.schema[0].clone(), plan.columns], move |route| {
            writing.clone().writer(route, move |batch, (key, value): (K, V)| {
                let mut encoder = Encoder::new(batch, Purpose::Sorted, true, &[]);
                writing.check(encoder.key(&key).and_then(|()| aggregates.encode(&value, &mut encoder)));
                encoder.finish();
            })
        });
        plan.counted.iter().for_each(|input| input.write_to(out.flow.node, step, &keys));
        out.decoded(None, &step.codec(Purpose::Sorted))
    }
}

impl<T: Clone + 'static> Dataset<T> {
    /// Returns [aggregates](crate::agg) of all records, as exactly one record even if there are none.
    #[track_caller]
    pub fn total<A: Aggregate<T>>(&self, aggregates: A) -> Dataset<A::Output> {
        let step = self.job.step("total");
        let unkeyed = self.then(&step, false, |mut emit| Box::new(move |record| emit(((), record))));
        let total = unkeyed.aggregate_as(&step, true, aggregates);
        total.then(&step, false, |mut emit| Box::new(move |((), result)| emit(result)))
    }
}
