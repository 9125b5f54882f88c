//! The graph that a job gives its host, and the wiring that it gets back, as `docs/guest-abi.md` lays them out.

use std::collections::HashMap;

#[derive(Clone, Copy, Default, PartialEq, Debug)]
pub enum Kind {
    #[default]
    String = 1,
    Bytes,
    Bool,
    Uint,
    Int,
    Float64,
    Float32,
    Date,
    Time,
    Decimal,
    List,
    Map,
    Struct,
}

#[derive(Clone, Default)]
pub struct Field {
    /// The names of the structs around it, and its own.
    pub path: Vec<String>,
    pub kind: Kind,
    pub bits: usize,
    /// A file may lack it.
    pub optional: bool,
    pub nullable: bool,
    pub descending: bool,
    pub inner: Vec<Field>,
}

impl Field {
    pub fn name(&self) -> String {
        self.path.join(".")
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Format {
    #[default]
    Shuffle = 0,
    Lines = 1,
    Tsv = 2,
    Csv = 3,
    JsonLines = 4,
    WholeFiles = 6,
    Range = 7,
    Parquet = 9,
}

#[derive(Clone, Default)]
pub struct Source {
    pub format: Format,
    pub input: String,
    pub size: i64,
    pub columns: Vec<Field>,
    pub separator: u8,
    pub flags: usize,
    pub times: Times,
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Default, PartialEq)]
pub struct Times {
    pub flags: usize,
    pub first_year: i64,
    pub unit: i64,
    pub layout: String,
    pub zones: String,
}

#[derive(Clone)]
pub struct Condition {
    pub column: usize,
    pub test: usize,
    pub values: Vec<Vec<u8>>,
}

#[derive(Clone, Copy, Default)]
pub enum Combiner {
    #[default]
    None,
    SumInt,
    SumUint,
    Aggregated = 5,
}

#[derive(Clone, Copy)]
pub enum Function {
    Count,
    Sum,
    Mean,
    Min,
    Max,
}

pub struct Aggregate {
    pub function: Function,
    pub input: usize,
    pub column: Option<(usize, Field)>,
    pub result: Field,
}

#[derive(Default)]
pub struct Sink {
    pub format: Format,
    pub output: String,
    pub combiner: Combiner,
    pub by_range: bool,
    pub folders: Vec<usize>,
    pub single: bool,
    pub limit: usize,
    pub aggregates: Vec<Aggregate>,
}

#[derive(Clone, Copy)]
pub enum JoinKind {
    Inner = 1,
    Left,
    Semi,
    Anti,
}

pub enum Op {
    Read(Source),
    Step { drops: bool },
    Pass { sides: Vec<usize> },
    Exchange { sink: Sink, plain: bool },
    Write(Sink),
    Join(JoinKind),
    Gather { keyed: bool },
    LoopStart,
    LoopEnd { start: usize, rounds: usize },
}

/// The fields of a record's key and of its value.
pub type Schema = [Vec<Field>; 2];

pub struct Node {
    pub name: String,
    pub op: Op,
    pub inputs: Vec<(usize, Schema)>,
}

#[derive(Default)]
pub struct Writer(pub Vec<u8>);

impl Writer {
    pub fn number(&mut self, n: usize) -> &mut Self {
        self.0.extend((n as u32).to_le_bytes());
        self
    }

    pub fn text(&mut self, text: impl AsRef<[u8]>) -> &mut Self {
        self.number(text.as_ref().len()).0.extend_from_slice(text.as_ref());
        self
    }

    fn size(&mut self, n: i64) -> &mut Self {
        self.0.extend(n.to_le_bytes());
        self
    }

    fn flags(&mut self, flags: &[bool]) -> &mut Self {
        self.number(flags.iter().rev().fold(0, |all, flag| all << 1 | usize::from(*flag)))
    }

    fn list<T>(&mut self, items: &[T], write: impl for<'a> Fn(&'a mut Self, &T) -> &'a mut Self) -> &mut Self {
        items.iter().fold(self.number(items.len()), write)
    }

    fn numbers(&mut self, numbers: &[usize]) -> &mut Self {
        self.list(numbers, |w, n| w.number(*n))
    }

    fn field(&mut self, f: &Field) -> &mut Self {
        let (has_path, has_details) = (!f.path.is_empty(), f.nullable || f.descending || !f.inner.is_empty());
        self.text(f.name()).number(f.kind as usize).number(f.bits).flags(&[f.optional, has_path, has_details]);
        if has_path {
            self.list(&f.path, |w, name| w.text(name).flags(&[]));
        }
        if has_details {
            self.flags(&[f.nullable, f.descending]).number(0).number(0).number(0).list(&f.inner, Self::field);
        }
        self
    }

    fn source(&mut self, s: &Source) -> &mut Self {
        const HAS_TIMES: usize = 1 << 11;
        self.number(s.format as usize).numbers(&[]).text(&s.input).size(s.size).list(&s.columns, Self::field);
        self.number(s.separator.into());
        if s.times == Times::default() {
            self.number(s.flags);
        } else {
            self.number(s.flags | HAS_TIMES).number(s.times.flags).size(s.times.first_year).size(s.times.unit);
            self.text(&s.times.layout).text(&s.times.zones);
        }
        self.list(&s.conditions, |w, c| w.number(c.column).number(c.test).list(&c.values, |w, value| w.text(value)))
    }

    fn sink(&mut self, s: &Sink) -> &mut Self {
        self.number(s.format as usize).text(&s.output).flags(&[s.format == Format::Csv]);
        self.number(s.combiner as usize).number(s.by_range.into()).numbers(&[]);
        self.numbers(&s.folders).flags(&[s.single]).size(s.limit as i64).list(&s.aggregates, |w, a| {
            w.number(a.function as usize).number(a.input);
            match &a.column {
                Some((column, of)) => w.number(column + 1).field(of).field(&a.result),
                None => w.number(0).field(&a.result),
            }
        })
    }

    fn node(&mut self, n: &Node) -> &mut Self {
        self.text(&n.name);
        let mut head = |op, flags: &[bool]| {
            self.number(op).flags(flags).list(&n.inputs, |w, (from, [key, value])| {
                w.number(*from).list(key, Self::field).list(value, Self::field).text("")
            });
        };
        match &n.op {
            Op::Read(_) => head(0, &[]),
            Op::Step { drops } => head(1, &[false, *drops]),
            Op::Pass { .. } => head(2, &[]),
            Op::Exchange { plain, .. } => head(3, &[*plain]),
            Op::Write(_) => head(4, &[]),
            Op::Join(_) => head(5, &[]),
            Op::Gather { .. } => head(6, &[]),
            Op::LoopStart => head(7, &[]),
            Op::LoopEnd { .. } => head(8, &[]),
        }
        match &n.op {
            Op::Read(source) => self.source(source),
            Op::Pass { sides } => self.numbers(sides),
            Op::Exchange { sink, .. } | Op::Write(sink) => self.sink(sink),
            Op::Join(kind) => self.number(*kind as usize),
            Op::Gather { keyed } => self.number(usize::from(*keyed)),
            Op::LoopEnd { start, rounds } => self.number(*start).number(*rounds),
            Op::Step { .. } | Op::LoopStart => self,
        }
    }
}

pub fn encode(nodes: &[Node], parameters: &[String]) -> Vec<u8> {
    let mut writer = Writer::default();
    writer.number(0).list(nodes, Writer::node).list(parameters, |writer, name| writer.text(name).text(""));
    writer.0
}

/// A node, and one of its inputs. Without one it stands for the records that the node works from.
pub type Inlet = (usize, Option<usize>);

/// What becomes of the records that reach an inlet.
#[derive(Clone, Copy)]
pub enum Route {
    Run,
    Output(usize),
    Table(usize),
}

#[derive(Default)]
pub struct Wiring {
    pub start: Inlet,
    pub routes: HashMap<Inlet, Route>,
    /// The ports of the tables, by their nodes.
    pub sides: HashMap<usize, usize>,
    pub round: usize,
    pub counts: bool,
    pub memory: u64,
}

impl Wiring {
    pub fn parse(data: &[u8]) -> Self {
        let mut numbers = data.as_chunks().0.iter().map(|n| u32::from_le_bytes(*n) as usize);
        let mut next = || numbers.next().expect("the host's wiring is cut short");
        let mut wiring = Self { start: (next(), next().checked_sub(1)), ..Self::default() };
        for _ in 0..next() {
            let inlet = (next(), next().checked_sub(1));
            let route = match (next().checked_sub(1), next().checked_sub(1)) {
                (_, Some(table)) => Route::Table(table),
                (Some(output), None) => Route::Output(output),
                (None, None) => Route::Run,
            };
            wiring.routes.insert(inlet, route);
        }
        wiring.sides = (0..next()).map(|_| (next(), next())).collect();
        Self { round: next(), counts: next() == 1, memory: next() as u64 | (next() as u64) << 32, ..wiring }
    }
}
