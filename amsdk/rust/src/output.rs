//! Writing files.

use crate::codec::{Purpose, Record};
use crate::graph::{Format, Op, Sink};
use crate::task::Step;
use crate::{Dataset, Job};

/// A folder for a job to write. All of a job's outputs appear together.
pub struct Output {
    name: String,
    folders: Vec<String>,
}

impl Job {
    /// Returns the folder that was named with `--output`.
    pub fn output(&self) -> Output {
        self.named_output("")
    }

    /// Returns a folder inside the one that was named with `--output`.
    pub fn named_output(&self, name: &str) -> Output {
        Output { name: name.into(), folders: Vec::new() }
    }
}

impl Output {
    /// Has each record written below a folder that is named for one of its columns, as in `day=2026-03-01`.
    pub fn partitioned_by(mut self, column: &str) -> Self {
        self.folders.push(column.into());
        self
    }
}

impl<T: Record> Dataset<T> {
    /// Writes a line for each record, with tabs between its fields and no header.
    #[track_caller]
    pub fn write_tsv(&self, to: Output) {
        self.write(&self.job.step("write_tsv"), Format::Tsv, to);
    }

    /// Writes a header, and a row for each record. The parts of a pair are `key` and `value`, unless they are structs.
    #[track_caller]
    pub fn write_csv(&self, to: Output) {
        self.write(&self.job.step("write_csv"), Format::Csv, to);
    }

    /// Writes an object for each record, with members named as in [`Self::write_csv`].
    #[track_caller]
    pub fn write_json_lines(&self, to: Output) {
        self.write(&self.job.step("write_json_lines"), Format::JsonLines, to);
    }

    /// Writes a row for each record, with columns named as in [`Self::write_csv`].
    #[track_caller]
    pub fn write_parquet(&self, to: Output) {
        self.write(&self.job.step("write_parquet"), Format::Parquet, to);
    }

    fn write(&self, step: &Step, format: Format, to: Output) {
        if self.job.0.nodes.borrow().iter().any(|node| matches!(&node.op, Op::Write(sink) if sink.output == to.name)) {
            step.fail("the job writes its output twice: give one of them to named_output, with a name of its own");
        }
        let (codec, mut names) = (step.codec(Purpose::Written), Vec::new());
        for (fields, role) in codec.schema.iter().zip(["key", "value"]) {
            names.extend(fields.iter().map(|field| if field.path.is_empty() { role.into() } else { field.name() }));
        }
        let folders = to.folders.iter().map(|name| step.find_column(&names, name)).collect();
        let written = self.job.add::<()>(step, Op::Write(Sink { format, output: to.name, folders, ..Sink::default() }));
        self.write_to(written.flow.node, step, &codec);
    }
}
