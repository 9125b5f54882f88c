//! Writes one record.

use std::ops::Range;

use serde::ser::{self, Impossible, Serialize, Serializer};

use super::{DECIMAL, DESC, Error, NULL, PRESENT, Purpose, SIGN, TIME, refuse};
use crate::Decimal;

pub struct Encoder<'a> {
    out: &'a mut Vec<u8>,
    purpose: Purpose,
    required: &'a [String],
    /// Where the record's key starts, and its value once that is known.
    key: usize,
    value: Option<usize>,
    depth: usize,
    /// The latest text. It is written as if a field followed, and changed if none does.
    text: Range<usize>,
    /// An option has just said that the field is not null, which a collection would otherwise say itself.
    present: usize,
    /// The newtype that the next bytes belong to, if it has an encoding of its own.
    special: Option<&'static str>,
}

const HEADER: usize = 8;
const NOWHERE: usize = usize::MAX;

impl<'a> Encoder<'a> {
    pub fn new(out: &'a mut Vec<u8>, purpose: Purpose, is_pair: bool, required: &'a [String]) -> Self {
        out.extend([0; HEADER]);
        let (key, text) = (out.len(), NOWHERE..NOWHERE);
        Self {
            out,
            purpose,
            required,
            key,
            value: (!is_pair).then_some(key),
            depth: 0,
            text,
            present: NOWHERE,
            special: None,
        }
    }

    /// Writes the key of a record whose value is then written field by field.
    pub fn key(&mut self, key: &impl Serialize) -> Result<(), Error> {
        ser::SerializeTuple::serialize_element(&mut self.open()?, key)
    }

    fn start_value(&mut self) {
        self.end_fields();
        self.value = Some(self.out.len());
    }

    pub fn finish(mut self) {
        self.end_fields();
        let value = self.value.unwrap_or(self.out.len());
        let header = (value - self.key) as u64 | ((self.out.len() - value) as u64) << 32;
        self.out[self.key - HEADER..self.key].copy_from_slice(&header.to_le_bytes());
    }

    /// A last text is just its bytes.
    fn end_fields(&mut self) {
        let text = std::mem::replace(&mut self.text, NOWHERE..NOWHERE);
        if text.end != self.out.len() {
            return;
        }
        self.out.truncate(text.end - 2);
        if self.out[text.start..].contains(&0) {
            let mut escaped = self.out.split_off(text.start).into_iter();
            while let Some(byte) = escaped.next() {
                self.out.push(byte);
                if byte == 0 {
                    escaped.next();
                }
            }
        }
    }

    fn is_in_key(&self) -> bool {
        self.value.is_none() && self.purpose != Purpose::Kept
    }

    fn put(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.out.extend_from_slice(bytes);
        Ok(())
    }

    fn open(&mut self) -> Result<&mut Self, Error> {
        self.depth += 1;
        Ok(self)
    }

    fn open_collection(&mut self) -> Result<&mut Self, Error> {
        if self.present != self.out.len() {
            self.out.push(PRESENT);
        }
        self.present = NOWHERE;
        self.open()
    }

    fn close(&mut self) -> Result<(), Error> {
        self.depth -= 1;
        Ok(())
    }
}

macro_rules! widen {
    ($($method:ident($from:ty) => $to:ident;)*) => {$(
        fn $method(self, value: $from) -> Result<(), Error> {
            self.$to(value.into())
        }
    )*};
}

const VARIANT_WITH_DATA: &str = "an enum's variants cannot hold data";

impl<'a, 'b> Serializer for &'b mut Encoder<'a> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeStruct = Self;
    type SerializeMap = Entries<'a, 'b>;
    type SerializeTupleVariant = Impossible<(), Error>;
    type SerializeStructVariant = Impossible<(), Error>;

    widen! {
        serialize_i8(i8) => serialize_i64;
        serialize_i16(i16) => serialize_i64;
        serialize_i32(i32) => serialize_i64;
        serialize_u8(u8) => serialize_u64;
        serialize_u16(u16) => serialize_u64;
        serialize_u32(u32) => serialize_u64;
        serialize_f32(f32) => serialize_f64;
    }

    fn serialize_bool(self, value: bool) -> Result<(), Error> {
        self.put(&[value.into()])
    }

    fn serialize_i64(self, value: i64) -> Result<(), Error> {
        self.serialize_u64(value as u64 ^ SIGN)
    }

    fn serialize_u64(self, value: u64) -> Result<(), Error> {
        self.put(&value.to_be_bytes())
    }

    fn serialize_f64(self, value: f64) -> Result<(), Error> {
        const NAN: u64 = 0x7FF8_0000_0000_0001; // the host's, which sorts last
        let bits = match value {
            _ if value.is_nan() => NAN,
            0.0 if self.is_in_key() => 0,
            _ => value.to_bits(),
        };
        self.serialize_u64(if bits & SIGN == 0 { bits | SIGN } else { !bits })
    }

    fn serialize_char(self, value: char) -> Result<(), Error> {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    fn serialize_str(self, value: &str) -> Result<(), Error> {
        self.serialize_bytes(value.as_bytes())
    }

    fn serialize_bytes(self, value: &[u8]) -> Result<(), Error> {
        match self.special.take() {
            Some(DECIMAL) if self.is_in_key() && self.purpose != Purpose::Written => {
                return self.put(&Decimal::decode(value).unwrap_or_default().trim().encode());
            }
            Some(_) => return self.put(value),
            None => {}
        }
        let start = self.out.len();
        for part in value.split_inclusive(|byte| *byte == 0) {
            self.out.extend_from_slice(part);
            if part.ends_with(&[0]) {
                self.out.push(0xFF);
            }
        }
        self.text = start..self.out.len() + 2;
        self.put(&[0, 1])
    }

    fn serialize_none(self) -> Result<(), Error> {
        self.put(&[NULL])
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<(), Error> {
        self.out.push(PRESENT);
        self.present = self.out.len();
        value.serialize(self)
    }

    fn serialize_unit(self) -> Result<(), Error> {
        Ok(())
    }

    fn serialize_unit_struct(self, _: &str) -> Result<(), Error> {
        Ok(())
    }

    fn serialize_unit_variant(self, _: &str, _: u32, name: &str) -> Result<(), Error> {
        self.serialize_str(name)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, name: &'static str, value: &T) -> Result<(), Error> {
        self.special = matches!(name, DECIMAL | TIME).then_some(name);
        let start = self.out.len();
        value.serialize(&mut *self)?;
        if name == DESC && self.purpose == Purpose::Sorted {
            self.out[start..].iter_mut().for_each(|byte| *byte = !*byte);
            self.text = NOWHERE..NOWHERE;
        }
        Ok(())
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Self, Error> {
        self.open_collection()
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Entries<'a, 'b>, Error> {
        Ok(Entries { encoder: self.open_collection()?, starts: Vec::new() })
    }

    fn serialize_tuple(self, _: usize) -> Result<Self, Error> {
        self.present = NOWHERE;
        self.open()
    }

    fn serialize_tuple_struct(self, _: &str, count: usize) -> Result<Self, Error> {
        self.serialize_tuple(count)
    }

    fn serialize_struct(self, _: &str, count: usize) -> Result<Self, Error> {
        self.serialize_tuple(count)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(self, _: &str, _: u32, _: &str, _: &T) -> Result<(), Error> {
        refuse(VARIANT_WITH_DATA)
    }

    fn serialize_tuple_variant(self, _: &str, _: u32, _: &str, _: usize) -> Result<Impossible<(), Error>, Error> {
        refuse(VARIANT_WITH_DATA)
    }

    fn serialize_struct_variant(self, _: &str, _: u32, _: &str, _: usize) -> Result<Impossible<(), Error>, Error> {
        refuse(VARIANT_WITH_DATA)
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

impl ser::SerializeSeq for &mut Encoder<'_> {
    type Ok = ();
    type Error = Error;

    fn serialize_element<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        self.out.push(PRESENT);
        value.serialize(&mut **self)
    }

    fn end(self) -> Result<(), Error> {
        self.out.push(NULL);
        self.close()
    }
}

impl ser::SerializeTuple for &mut Encoder<'_> {
    type Ok = ();
    type Error = Error;

    fn serialize_element<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        value.serialize(&mut **self)?;
        if self.depth == 1 && self.value.is_none() {
            self.start_value();
        }
        Ok(())
    }

    fn end(self) -> Result<(), Error> {
        self.close()
    }
}

impl ser::SerializeTupleStruct for &mut Encoder<'_> {
    type Ok = ();
    type Error = Error;

    fn serialize_field<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        value.serialize(&mut **self)
    }

    fn end(self) -> Result<(), Error> {
        self.close()
    }
}

impl ser::SerializeStruct for &mut Encoder<'_> {
    type Ok = ();
    type Error = Error;

    fn serialize_field<T: Serialize + ?Sized>(&mut self, _: &str, value: &T) -> Result<(), Error> {
        value.serialize(&mut **self)
    }

    fn skip_field(&mut self, name: &str) -> Result<(), Error> {
        if self.required.iter().any(|required| required == name) {
            return refuse(&format!(
                "the field {name} has skip_serializing_if, which suits only an Option, a Vec or a map"
            ));
        }
        self.put(&[NULL])
    }

    fn end(self) -> Result<(), Error> {
        self.close()
    }
}

/// A map's entries are written as they come, and then put in order.
pub struct Entries<'a, 'b> {
    encoder: &'b mut Encoder<'a>,
    starts: Vec<usize>,
}

impl ser::SerializeMap for Entries<'_, '_> {
    type Ok = ();
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Error> {
        self.starts.push(self.encoder.out.len());
        ser::SerializeSeq::serialize_element(&mut self.encoder, key)
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        value.serialize(&mut *self.encoder)
    }

    fn end(mut self) -> Result<(), Error> {
        let out = &mut *self.encoder.out;
        self.starts.push(out.len());
        let mut entries: Vec<&[u8]> = self.starts.windows(2).map(|bounds| &out[bounds[0]..bounds[1]]).collect();
        entries.sort_unstable(); // No key's encoding is the start of another's, so this is the order of the keys.
        let sorted = entries.concat();
        out[self.starts[0]..].copy_from_slice(&sorted);
        ser::SerializeSeq::end(self.encoder)
    }
}
