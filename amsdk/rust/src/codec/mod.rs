//! Turns serde's types into the host's fields, whose encoding keeps the order of their values.

mod decode;
mod encode;
mod trace;

use std::fmt;
use std::marker::PhantomData;

use serde::de::{DeserializeOwned, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub use decode::Decoder;
pub use encode::Encoder;
pub use trace::Tracer;

use crate::graph::{Field, Kind, Schema};
use crate::host;

/// A type that can be read, written and shuffled. Derive `Clone`, `Serialize` and `Deserialize` for it.
///
/// It may be made of booleans, numbers of up to 64 bits, `String`, `BString`, [`Decimal`](crate::Decimal),
/// [`Date`](crate::Date), [`Time`](crate::Time) and enums without data, and of options, vectors, maps, tuples and
/// structs of those. `None` is null. Values sort field by field, with `None` first and an enum by its variant's name.
/// Any other type, and serde's `flatten` and `alias`, fail the job before a task starts.
pub trait Record: Clone + Serialize + DeserializeOwned + 'static {}

impl<T: Clone + Serialize + DeserializeOwned + 'static> Record for T {}

/// A key or a value that sorts in descending order. In a file it is just what it holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Desc<T>(pub T);

// The newtypes that have an encoding of their own are known by these names.
const DESC: &str = "$bobbin::Desc";
pub const DATE: &str = "$bobbin::Date";
pub const TIME: &str = "$bobbin::Time";
pub const DECIMAL: &str = "$bobbin::Decimal";

const NULL: u8 = 0;
const PRESENT: u8 = 1;
const SIGN: u64 = 1 << 63;

impl<T: Serialize> Serialize for Desc<T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_newtype_struct(DESC, &self.0)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Desc<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        newtype(from, DESC).map(Self)
    }
}

/// Deserializes what a newtype of the given name holds.
pub fn newtype<'de, T: Deserialize<'de>, D: Deserializer<'de>>(from: D, name: &'static str) -> Result<T, D::Error> {
    struct Inner<T>(PhantomData<T>);
    impl<'de, T: Deserialize<'de>> Visitor<'de> for Inner<T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a newtype")
        }

        fn visit_newtype_struct<D: Deserializer<'de>>(self, from: D) -> Result<T, D::Error> {
            T::deserialize(from)
        }
    }
    from.deserialize_newtype_struct(name, Inner(PhantomData))
}

#[derive(Debug)]
pub struct Error(pub Box<str>);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

impl serde::ser::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self(message.to_string().into())
    }
}

impl serde::de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self(message.to_string().into())
    }
}

fn refuse<T>(why: &str) -> Result<T, Error> {
    Err(Error(why.into()))
}

/// What records are encoded for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// A later stage takes them as they are.
    Kept,
    /// Equal keys must have one encoding.
    Matched,
    /// Their order matters too.
    Sorted,
    Written,
}

/// Encodes one type. A pair is a key and a value, and anything else is a value without a key.
pub struct Codec<T> {
    pub schema: Schema,
    pub purpose: Purpose,
    is_pair: bool,
    /// A value ends with a boolean that is true, as those of a join do.
    marked: bool,
    /// The names of the members that cannot be null, and so cannot be left out.
    required: Vec<String>,
    records: PhantomData<fn(T) -> T>,
}

impl<T: Record> Codec<T> {
    pub fn new(purpose: Purpose) -> Result<Self, Error> {
        let (schema, is_pair) = Tracer::record::<T>(purpose == Purpose::Sorted).map_err(|why| {
            Error(format!("the type {} cannot be read, written or shuffled: {why}", std::any::type_name::<T>()).into())
        })?;
        if purpose == Purpose::Sorted && schema[0].iter().any(|f| each_field(f).iter().any(|f| f.kind == Kind::Map)) {
            return refuse("maps have no order, so a key cannot hold one");
        }
        let required =
            schema.iter().flatten().flat_map(each_field).filter(|f| !f.nullable).flat_map(|f| f.path.clone());
        Ok(Self { required: required.collect(), schema, purpose, is_pair, marked: false, records: PhantomData })
    }

    pub fn marked(mut self) -> Self {
        self.schema[1].push(Field { path: vec!["present".into()], kind: Kind::Bool, ..Field::default() });
        Self { marked: true, ..self }
    }

    /// Adds a record to a batch. It need only be encoded as a `T` is, as a pair of references to its parts is.
    pub fn encode(&self, batch: &mut Vec<u8>, record: &impl Serialize) -> Result<(), Error> {
        let mut encoder = Encoder::new(batch, self.purpose, self.is_pair, &self.required);
        record.serialize(&mut encoder)?;
        if self.marked {
            true.serialize(&mut encoder)?;
        }
        encoder.finish();
        Ok(())
    }

    pub fn decode(&self, record: &host::Record<'_>) -> Result<T, Error> {
        let (key, value) = (record.key.unwrap_or_default(), record.value);
        let mut decoder = Decoder::new(value, self.purpose, !self.marked);
        decoder.key = self.is_pair.then_some(key);
        T::deserialize(&mut decoder)
    }

    /// Decodes a key, or a value that has no mark.
    pub fn part<P: Record>(&self, data: &[u8]) -> Result<P, Error> {
        P::deserialize(&mut Decoder::new(data, self.purpose, true))
    }
}

fn each_field(field: &Field) -> Vec<&Field> {
    field.inner.iter().flat_map(each_field).chain([field]).collect()
}

/// Takes a value and its mark off the front of `data`. One whose mark is false stands for the lack of a match.
pub fn cut_marked<V: Record>(data: &mut &[u8]) -> Result<Option<V>, Error> {
    let mut decoder = Decoder::new(data, Purpose::Matched, false);
    let (value, present) = <(V, bool)>::deserialize(&mut decoder)?;
    *data = decoder.rest;
    Ok(present.then_some(value))
}

/// Is [`cut_marked`] for all of `data`. The zeros that stand for no match need not be a valid `V`.
pub fn matched<V: Record>(mut data: &[u8]) -> Result<Option<V>, Error> {
    if data.ends_with(&[0]) { Ok(None) } else { cut_marked(&mut data) }
}
