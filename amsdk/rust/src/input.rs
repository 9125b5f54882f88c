//! Reading files.

use std::rc::Rc;
use std::time::Duration;

use bstr::BString;

use crate::codec::{Codec, Error, Purpose, Record};
use crate::graph::{Condition, Field, Format, Kind, Op, Source};
use crate::task::Step;
use crate::{Dataset, Date, Decimal, Job, Time};

/// A set of files for a job to read. Where a file could be read in two ways, the job fails and names the methods
/// that choose.
#[derive(Clone)]
pub struct Input {
    job: Job,
    source: Source,
    optional: Vec<String>,
    tests: Vec<(Step, String, Rc<Resolve>)>,
}

/// Returns a test's number, and its values in the encoding of a column.
type Resolve = dyn Fn(&Field) -> Result<(usize, Vec<Vec<u8>>), Error>;

/// What [`Input::only`] asks of a column. A null passes only `IsNull`.
#[allow(missing_docs)]
pub enum Test<V = ()> {
    Equal(V),
    NotEqual(V),
    Below(V),
    AtMost(V),
    Above(V),
    AtLeast(V),
    In(Vec<V>),
    NotIn(Vec<V>),
    IsNull,
    IsNotNull,
}

impl Job {
    /// Returns the files that were given as `--input PATH`.
    pub fn input(&self) -> Input {
        self.named_input("")
    }

    /// Returns the files that were given as `--input NAME=PATH`.
    pub fn named_input(&self, name: &str) -> Input {
        Input {
            job: self.clone(),
            source: Source { input: name.into(), ..Source::default() },
            optional: Vec::new(),
            tests: Vec::new(),
        }
    }

    /// Returns the numbers from 0 up to but not including `count`, for a job that makes its own data.
    #[track_caller]
    pub fn range(&self, count: i64) -> Dataset<i64> {
        let input = Input { source: Source { size: count, ..Source::default() }, ..self.input() };
        input.read(&self.step("range"), Format::Range)
    }
}

macro_rules! options {
    ($($(#[$doc:meta])* $name:ident: $($flags:ident).+ |= $set:expr;)*) => {$(
        $(#[$doc])*
        pub fn $name(mut self) -> Self {
            self.source.$($flags).+ |= $set;
            self
        }
    )*};
}

impl Input {
    /// Returns the lines of text files, without their LF or CRLF. One that is not UTF-8 fails the job.
    #[track_caller]
    pub fn read_lines(&self) -> Dataset<String> {
        self.read(&self.job.step("read_lines"), Format::Lines)
    }

    /// Is [`Self::read_lines`] for text in any encoding.
    #[track_caller]
    pub fn read_byte_lines(&self) -> Dataset<BString> {
        self.read(&self.job.step("read_byte_lines"), Format::Lines)
    }

    /// Returns the path and the contents of each file.
    #[track_caller]
    pub fn read_files(&self) -> Dataset<(String, BString)> {
        self.read(&self.job.step("read_files"), Format::WholeFiles)
    }

    /// Returns the rows of CSV files. Each field of the struct takes the column of its name, whatever the case and spacing.
    #[track_caller]
    pub fn read_csv<T: Record>(&self) -> Dataset<T> {
        self.read(&self.job.step("read_csv"), Format::Csv)
    }

    /// Is [`Self::read_csv`] for files that have tabs between their columns.
    #[track_caller]
    pub fn read_tsv<T: Record>(&self) -> Dataset<T> {
        self.read(&self.job.step("read_tsv"), Format::Tsv)
    }

    /// Returns the objects in files that have one on each line.
    #[track_caller]
    pub fn read_json_lines<T: Record>(&self) -> Dataset<T> {
        self.read(&self.job.step("read_json_lines"), Format::JsonLines)
    }

    /// Returns the rows of Parquet files. It reads only the columns that the struct names.
    #[track_caller]
    pub fn read_parquet<T: Record>(&self) -> Dataset<T> {
        self.read(&self.job.step("read_parquet"), Format::Parquet)
    }

    fn read<T: Record>(&self, step: &Step, format: Format) -> Dataset<T> {
        let (codec, mut source) = (step.codec::<T>(Purpose::Kept), Source { format, ..self.source.clone() });
        if !matches!(format, Format::Lines | Format::WholeFiles | Format::Range) {
            let [key, columns] = &codec.schema;
            if !key.is_empty() || columns.first().is_none_or(|column| column.path.is_empty()) {
                step.fail(format!("{} needs a struct with a field for each column to read", step.verb));
            }
            source.columns.clone_from(columns);
        }
        let names: Vec<_> = source.columns.iter().map(Field::name).collect();
        for name in &self.optional {
            source.columns[step.find_column(&names, name)].optional = true;
        }
        for (step, name, resolve) in &self.tests {
            let column = step.find_column(&names, name);
            let (test, values) = step.check(resolve(&source.columns[column]));
            source.conditions.push(Condition { column, test, values });
        }
        self.job.add(step, Op::Read(source)).decoded(None, &codec)
    }

    /// Has a row read only if one of its columns passes a test. This skips whole folders and row groups.
    ///
    /// The values have the column's type. A date, a time or a decimal may also be given as a `String`.
    #[track_caller]
    pub fn only<V: Record>(mut self, column: &str, test: Test<V>) -> Self {
        let (number, values) = match test {
            Test::Equal(value) => (0, vec![value]),
            Test::In(values) => (0, values),
            Test::NotEqual(value) => (1, vec![value]),
            Test::NotIn(values) => (1, values),
            Test::Below(value) => (2, vec![value]),
            Test::AtMost(value) => (3, vec![value]),
            Test::Above(value) => (4, vec![value]),
            Test::AtLeast(value) => (5, vec![value]),
            Test::IsNull => (6, Vec::new()),
            Test::IsNotNull => (7, Vec::new()),
        };
        let resolve = move |column: &Field| {
            let mut encoded = values.iter().map(|value| literal(column, value)).collect::<Result<Vec<_>, _>>()?;
            encoded.sort_unstable();
            Ok((number, encoded))
        };
        self.tests.push((self.job.step("only"), column.into(), Rc::new(resolve)));
        self
    }

    options! {
        /// Says that the first row is data. Columns then fill a struct's fields in order.
        without_header: flags |= 1;
        /// Says that quotation marks are data.
        without_quotes: flags |= 1 << 1;
        /// Says that 1,234 is a little more than one.
        with_decimal_comma: flags |= 1 << 2;
        /// Has each file read from its start to its end by one task.
        without_splitting: flags |= 1 << 3;
        /// Says that the files are text, even one with a zero byte near its start.
        with_zero_bytes: flags |= 1 << 4;
        /// Says that a quotation mark at the start of a cell opens a quoted one.
        with_quotes: flags |= 1 << 5;
        /// Says that in a quoted cell `\"` is a quotation mark, as Spark writes it.
        with_backslash_escapes: flags |= 1 << 6;
        /// Has TSV read as [`Dataset::write_tsv`] writes it: with no header and no quoting.
        verbatim: flags |= 1 << 7 | 1 << 1 | 1;
        /// Says that a later row that equals the header is data.
        with_one_header: flags |= 1 << 8;
        /// Has every later row that equals the header passed over.
        with_repeated_headers: flags |= 1 << 9;
        /// Says that 1,234 is more than a thousand.
        with_decimal_point: flags |= 1 << 10;
        /// Says that 03/04/2026 is the third of April.
        with_day_first: times.flags |= 1;
        /// Says that 03/04/2026 is the fourth of March.
        with_month_first: times.flags |= 1 << 1;
    }

    /// Lets a file lack a column, or leave it empty. Its field is then `None`, zero or empty.
    pub fn may_lack(mut self, column: &str) -> Self {
        self.optional.push(column.into());
        self
    }

    /// Gives the spelling of dates and times, by how it writes 2006-01-02 15:04:05 in the zone -0700.
    pub fn with_time_layout(mut self, layout: &str) -> Self {
        self.source.times.layout = layout.into();
        self
    }

    /// Sets the ASCII character between columns.
    pub fn with_separator(mut self, separator: u8) -> Self {
        self.source.separator = separator;
        self
    }

    /// Says that a year of two digits is one of the hundred that start with `first`.
    pub fn with_years_from(mut self, first: u16) -> Self {
        self.source.times.first_year = first.into();
        self
    }

    /// Says that a number in place of a time counts seconds, milliseconds, microseconds or nanoseconds since 1970.
    pub fn with_time_unit(mut self, unit: Duration) -> Self {
        self.source.times.unit = unit.as_nanos().try_into().unwrap_or(i64::MAX);
        self
    }

    /// Says how many seconds east of UTC the time zone with an abbreviated name is.
    pub fn with_zone(mut self, name: &str, seconds_east: i32) -> Self {
        self.source.times.zones += &format!("{name}={seconds_east} ");
        self
    }
}

/// Encodes a value that a column is compared with.
fn literal<V: Record>(column: &Field, value: &V) -> Result<Vec<u8>, Error> {
    fn encode<V: Record>(value: &V) -> Result<(Option<Kind>, Vec<u8>), Error> {
        let (codec, mut record) = (Codec::<(V, ())>::new(Purpose::Matched)?, Vec::new());
        codec.encode(&mut record, &(value, ()))?;
        let kind = if let [field] = &codec.schema[0][..] { Some(field.kind).filter(|_| !field.nullable) } else { None };
        Ok((kind, record.split_off(8)))
    }
    let (kind, bytes) = encode(value)?;
    let text = String::from_utf8_lossy(&bytes);
    let converted = match (kind, column.kind) {
        (Some(kind), wanted) if kind == wanted => return Ok(bytes),
        (Some(Kind::String | Kind::Bytes), Kind::String | Kind::Bytes) => return Ok(bytes),
        (Some(Kind::String), Kind::Date) => text.parse::<Date>().ok().map(|date| encode(&date)),
        (Some(Kind::String), Kind::Time) => text.parse::<Time>().ok().map(|time| encode(&time)),
        (Some(Kind::String), Kind::Decimal) => text.parse::<Decimal>().ok().map(|number| encode(&number)),
        _ => None,
    };
    let (name, given) = (column.name(), std::any::type_name::<V>());
    let mismatch = || Error(format!("the {:?} column {name} cannot be compared with this {given}", column.kind).into());
    converted.ok_or_else(mismatch)?.map(|(_, bytes)| bytes)
}

impl Step {
    pub fn find_column(&self, names: &[String], wanted: &str) -> usize {
        names.iter().position(|name| name == wanted).unwrap_or_else(|| {
            self.fail(format!("there is no column {wanted:?}: the records have only [{}]", names.join(", ")))
        })
    }
}
