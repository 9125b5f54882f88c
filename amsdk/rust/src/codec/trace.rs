//! Learns a type's fields by deserializing a made-up value of it, which needs no derive macro of Bobbin's own.

use serde::de::{DeserializeOwned, DeserializeSeed, Deserializer, IntoDeserializer, MapAccess, SeqAccess, Visitor};

use super::{DATE, DECIMAL, DESC, Error, TIME, refuse};
use crate::graph::{Field, Kind, Schema};

const MAX_DEPTH: usize = 64;

pub struct Tracer<'a> {
    fields: &'a mut Vec<Field>,
    /// What is known of the next field from the types around it.
    field: Field,
    /// A struct is one field here, where it would otherwise be flattened.
    whole: bool,
    sorts: bool,
    depth: usize,
    /// Names the members of a tuple that is in nothing else.
    role: &'static str,
    /// Takes the key's fields, if the type is a record and turns out to be a pair.
    key: Option<&'a mut Option<Vec<Field>>>,
}

impl<'a> Tracer<'a> {
    fn new(fields: &'a mut Vec<Field>, sorts: bool, role: &'static str) -> Self {
        Self { fields, field: Field::default(), whole: false, sorts, depth: 0, role, key: None }
    }

    /// Returns the fields of a record, and whether it is a pair.
    pub fn record<T: DeserializeOwned>(sorts: bool) -> Result<(Schema, bool), Error> {
        let (mut key, mut value) = (None, Vec::new());
        T::deserialize(Tracer { key: Some(&mut key), ..Tracer::new(&mut value, sorts, "value") })?;
        let is_pair = key.is_some();
        Ok(([key.unwrap_or_default(), value], is_pair))
    }

    pub fn fields<T: DeserializeOwned>() -> Result<Vec<Field>, Error> {
        let mut fields = Vec::new();
        T::deserialize(Tracer::new(&mut fields, false, "value")).map(|_| fields)
    }

    fn add(self, kind: Kind, bits: usize, inner: Vec<Field>) {
        self.fields.push(Field { kind, bits, inner, ..self.field });
    }

    fn leaf(self, kind: Kind, bits: usize) {
        self.add(kind, bits, Vec::new());
    }

    fn parts<'b>(&self, fields: &'b mut Vec<Field>, templates: Vec<Field>, whole: bool) -> Result<Parts<'b>, Error> {
        if self.depth == MAX_DEPTH {
            return refuse("it holds itself, or is nested more than 64 deep");
        }
        Ok(Parts { fields, templates: templates.into_iter(), whole, sorts: self.sorts, depth: self.depth + 1 })
    }

    fn members<'de, V: Visitor<'de>>(self, names: Vec<String>, visitor: V) -> Result<V::Value, Error> {
        if names.is_empty() && self.depth > 0 {
            return refuse("a member cannot be empty");
        }
        let parent = if self.whole { Field::default() } else { self.field.clone() };
        let member = |name| Field { path: [parent.path.clone(), vec![name]].concat(), ..parent.clone() };
        let mut inner = Vec::new();
        let mut parts = self.parts(&mut inner, names.into_iter().map(member).collect(), false)?;
        let value = visitor.visit_seq(&mut parts)?;
        if parts.templates.len() > 0 {
            return refuse("a field has an alias");
        }
        if self.whole {
            self.add(Kind::Struct, 0, inner);
        } else {
            self.fields.append(&mut inner);
        }
        Ok(value)
    }

    fn collection<T>(
        mut self,
        kind: Kind,
        count: usize,
        visit: impl FnOnce(&mut Parts<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut inner = Vec::new();
        let value = visit(&mut self.parts(&mut inner, vec![Field::default(); count], true)?)?;
        self.field.nullable = true;
        self.add(kind, 0, inner);
        Ok(value)
    }
}

macro_rules! leaves {
    ($($method:ident: $kind:ident, $bits:literal, $visit:ident($value:expr);)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.leaf(Kind::$kind, $bits);
            visitor.$visit($value)
        }
    )*};
}

impl<'de> Deserializer<'de> for Tracer<'_> {
    type Error = Error;

    // A one suits the types that cannot be zero.
    leaves! {
        deserialize_bool: Bool, 0, visit_bool(false);
        deserialize_i8: Int, 8, visit_i64(1);
        deserialize_i16: Int, 16, visit_i64(1);
        deserialize_i32: Int, 32, visit_i64(1);
        deserialize_i64: Int, 64, visit_i64(1);
        deserialize_u8: Uint, 8, visit_u64(1);
        deserialize_u16: Uint, 16, visit_u64(1);
        deserialize_u32: Uint, 32, visit_u64(1);
        deserialize_u64: Uint, 64, visit_u64(1);
        deserialize_f32: Float32, 0, visit_f64(1.0);
        deserialize_f64: Float64, 0, visit_f64(1.0);
        deserialize_char: String, 0, visit_char('1');
        deserialize_str: String, 0, visit_str("1");
        deserialize_string: String, 0, visit_str("1");
        deserialize_bytes: Bytes, 0, visit_bytes(b"1");
        deserialize_byte_buf: Bytes, 0, visit_bytes(b"1");
    }

    serde::forward_to_deserialize_any!(identifier ignored_any);

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        refuse(
            "the type of a part depends on its value, as with serde's flatten and untagged: keep that part as a String",
        )
    }

    fn deserialize_option<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Error> {
        if self.field.nullable {
            return refuse("an Option cannot hold an Option");
        }
        (self.field.nullable, self.whole, self.key, self.depth) = (true, true, None, self.depth.max(1));
        visitor.visit_some(self)
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.depth > 0 { refuse("a member cannot be empty") } else { visitor.visit_unit() }
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_unit(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(mut self, name: &str, visitor: V) -> Result<V::Value, Error> {
        let kind = match name {
            DATE => Kind::Date,
            TIME => Kind::Time,
            DECIMAL => Kind::Decimal,
            DESC if self.field.nullable => return refuse("put the Desc around the Option, and not inside it"),
            DESC if self.field.descending => return refuse("a Desc cannot hold a Desc"),
            _ => {
                self.field.descending |= name == DESC && self.sorts;
                return visitor.visit_newtype_struct(Tracer { key: None, ..self });
            }
        };
        self.leaf(kind, 0);
        visitor.visit_newtype_struct(Tracer::new(&mut Vec::new(), false, ""))
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.collection(Kind::List, 1, |parts| visitor.visit_seq(parts))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.collection(Kind::Map, 2, |parts| visitor.visit_map(parts))
    }

    fn deserialize_tuple<V: Visitor<'de>>(mut self, count: usize, visitor: V) -> Result<V::Value, Error> {
        if let Some(key) = self.key.take().filter(|_| count == 2) {
            let parts = [(key.insert(Vec::new()), "key"), (self.fields, "value")];
            return visitor
                .visit_seq(Pair(parts.map(|(fields, role)| Tracer::new(fields, self.sorts, role)).into_iter()));
        }
        let names = (1..=count).map(|i| format!("{}_{i}", self.role)).collect();
        self.members(names, visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: &str, count: usize, visitor: V) -> Result<V::Value, Error> {
        Tracer { key: None, ..self }.deserialize_tuple(count, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, names: &[&str], visitor: V) -> Result<V::Value, Error> {
        self.members(names.iter().map(ToString::to_string).collect(), visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, names: &[&str], visitor: V) -> Result<V::Value, Error> {
        self.leaf(Kind::String, 0);
        let first = IntoDeserializer::<Error>::into_deserializer(*names.first().unwrap_or(&""));
        visitor.visit_enum(first).or_else(|_| refuse("an enum's variants cannot hold data"))
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

struct Pair<'a>(std::array::IntoIter<Tracer<'a>, 2>);

impl<'de> SeqAccess<'de> for Pair<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.0.next().map(|tracer| seed.deserialize(tracer)).transpose()
    }
}

/// The members of a struct, or the one entry of a made-up collection.
struct Parts<'a> {
    fields: &'a mut Vec<Field>,
    templates: std::vec::IntoIter<Field>,
    whole: bool,
    sorts: bool,
    depth: usize,
}

impl<'de> SeqAccess<'de> for Parts<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        let Some(field) = self.templates.next() else { return Ok(None) };
        let name = field.name();
        let tracer = Tracer { field, whole: self.whole, depth: self.depth, ..Tracer::new(self.fields, self.sorts, "") };
        seed.deserialize(tracer).map(Some).map_err(|Error(why)| {
            let is_placed = name.is_empty() || why.starts_with("in the field ");
            Error(if is_placed { why } else { format!("in the field {name:.100}, {why}").into() })
        })
    }
}

impl<'de> MapAccess<'de> for Parts<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.next_element_seed(seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        self.next_element_seed(seed)?.map_or_else(|| refuse("a map has a value without a key"), Ok)
    }
}
