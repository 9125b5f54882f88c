//! Jobs for Bobbin. A job is a program whose main function calls [`main`] with a function that connects steps.
//!
//! ```no_run
//! use bobbin::{Decimal, Job};
//!
//! #[derive(Clone, serde::Serialize, serde::Deserialize)]
//! struct Sale {
//!     item: String,
//!     price: Decimal,
//! }
//!
//! bobbin::main(|job: &Job| {
//!     let sales = job.input().read_parquet::<Sale>();
//!     sales.map(|sale| (sale.item, sale.price)).sum().write_csv(job.output());
//! });
//! ```
//!
//! Bobbin runs the function once to learn the steps, and then once for every task, so it must connect the same steps
//! each time. The job's closures run as wasm or, with `--native`, as machine code. Bobbin itself reads, joins,
//! aggregates, sorts and writes.
//!
//! A record that is read, written or shuffled must be a [`Record`]. A dataset of pairs `(K, V)` has a key.

pub mod agg;
mod codec;
mod dataset;
mod decimal;
mod flow;
mod graph;
mod host;
mod input;
mod job;
mod join;
mod keyed;
mod output;
mod rounds;
mod sides;
mod task;
#[cfg(not(target_family = "wasm"))]
pub mod testing;
mod time;

pub use codec::{Desc, Record};
pub use dataset::Dataset;
pub use decimal::{Decimal, ParseDecimalError};
pub use input::{Input, Test};
pub use job::{Counter, Job, main};
pub use output::Output;
pub use rounds::Condition;
pub use sides::{Side, SideInput, Table};
pub use time::{Date, Time};
pub use {bstr, chrono};

/// What a step's closure returns. An error fails the job.
pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;
