//! Loops.

use crate::Dataset;
use crate::codec::{Purpose, Record};
use crate::graph::Op;
use crate::task::Step;

/// Ends a [`Dataset::repeat_until`]. [`Dataset::all`] makes one.
pub struct Condition {
    unmet: Dataset<()>,
}

impl<T: Clone + 'static> Dataset<T> {
    /// Returns the condition that `holds` is true of every record, which it also is if there are none.
    #[track_caller]
    pub fn all(&self, mut holds: impl FnMut(&T) -> bool + 'static) -> Condition {
        let mut is_unmet = false;
        let unmet = self.then(&self.job.step("all"), false, move |mut emit| {
            Box::new(move |record| {
                if !holds(&record) && !std::mem::replace(&mut is_unmet, true) {
                    emit(());
                }
            })
        });
        Condition { unmet }
    }
}

impl<T: Record> Dataset<T> {
    /// Applies the steps of `round` to these records, then to their result, and so on, up to 1,000 times.
    ///
    /// `round` is called once, to connect the steps. A dataset that does not depend on its argument is computed once.
    #[track_caller]
    pub fn repeat(&self, rounds: usize, round: impl FnOnce(&Self) -> Self) -> Self {
        if rounds == 0 {
            return self.clone();
        }
        self.repeat_as(&self.job.step("repeat"), rounds, |before| (round(before), None))
    }

    /// Is [`Self::repeat`] until a condition holds. The job fails if it does not within `most_rounds`.
    #[track_caller]
    pub fn repeat_until(&self, most_rounds: usize, round: impl FnOnce(&Self) -> (Self, Condition)) -> Self {
        self.repeat_as(&self.job.step("repeat_until"), most_rounds, |before| {
            let (after, end) = round(before);
            (after, Some(end))
        })
    }

    fn repeat_as(&self, step: &Step, rounds: usize, round: impl FnOnce(&Self) -> (Self, Option<Condition>)) -> Self {
        if !(1..=1000).contains(&rounds) {
            step.fail("a loop takes from 1 to 1,000 rounds");
        }
        let before = self.through(step, Purpose::Kept, Op::LoopStart);
        let (after, end) = round(&before);
        let result = after.through(step, Purpose::Kept, Op::LoopEnd { start: before.flow.node, rounds });
        if let Some(end) = end {
            end.unmet.write_to(result.flow.node, step, &step.codec(Purpose::Kept));
        }
        result
    }
}
