//! Reads one record.

use std::borrow::Cow;

use serde::de::{DeserializeSeed, Deserializer, IntoDeserializer, MapAccess, SeqAccess, Visitor};

use super::{DECIMAL, DESC, Error, NULL, Purpose, SIGN, TIME, refuse};

pub struct Decoder<'de> {
    pub rest: &'de [u8],
    /// The first part of a pair, if that is what comes next.
    pub key: Option<&'de [u8]>,
    sorts: bool,
    /// No field follows the next one.
    last: bool,
    /// The bits to flip in each byte.
    flip: u8,
    /// An option has read that the next field is not null.
    present: bool,
    /// The size of the next bytes, if they belong to a newtype with an encoding of its own.
    size: Option<usize>,
}

const CUT_SHORT: &str = "a record does not have the fields of its type";

impl<'de> Decoder<'de> {
    pub fn new(rest: &'de [u8], purpose: Purpose, last: bool) -> Self {
        Self { rest, key: None, sorts: purpose == Purpose::Sorted, last, flip: 0, present: false, size: None }
    }

    fn take<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        let Some((bytes, rest)) = self.rest.split_first_chunk::<N>() else { return refuse(CUT_SHORT) };
        (self.rest, self.present) = (rest, false);
        Ok(bytes.map(|byte| byte ^ self.flip))
    }

    fn flag(&mut self) -> Result<bool, Error> {
        self.take().map(|[byte]| byte != NULL)
    }

    fn word(&mut self) -> Result<u64, Error> {
        self.take().map(u64::from_be_bytes)
    }

    fn bytes(&mut self) -> Result<Cow<'de, [u8]>, Error> {
        let (flip, mut bytes) = (self.flip, Vec::new());
        self.present = false;
        if let Some(size) = self.size.take() {
            let Some(exact) = self.rest.split_off(..size) else { return refuse(CUT_SHORT) };
            return Ok(if flip == 0 { exact.into() } else { exact.iter().map(|byte| !byte).collect() });
        }
        if self.last {
            return Ok(std::mem::take(&mut self.rest).into());
        }
        loop {
            let Some(zero) = self.rest.iter().position(|byte| *byte == flip) else { return refuse(CUT_SHORT) };
            bytes.extend(self.rest[..zero].iter().map(|byte| byte ^ flip));
            self.rest = &self.rest[zero..];
            if self.take()? == [0, 1] {
                return Ok(bytes.into());
            }
            bytes.push(0);
        }
    }

    fn text(&mut self) -> Result<String, Error> {
        String::from_utf8(self.bytes()?.into_owned()).or_else(|error| {
            let text = bstr::BStr::new(&error.as_bytes()[..error.as_bytes().len().min(80)]);
            refuse(&format!("the text {text:?} is not UTF-8: take it as a BString, or lines with read_byte_lines"))
        })
    }

    fn collection(&mut self) -> Result<Elements<'_, 'de>, Error> {
        let more = std::mem::take(&mut self.present) || self.flag()?; // Null reads as empty.
        Ok(Elements { decoder: self, more })
    }
}

macro_rules! forward {
    ($to:ident: $($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.$to(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for &mut Decoder<'de> {
    type Error = Error;

    forward!(deserialize_i64: deserialize_i8 deserialize_i16 deserialize_i32);
    forward!(deserialize_u64: deserialize_u8 deserialize_u16 deserialize_u32);
    forward!(deserialize_f64: deserialize_f32);
    forward!(deserialize_string: deserialize_char deserialize_str);
    forward!(deserialize_bytes: deserialize_byte_buf);
    forward!(deserialize_any: deserialize_identifier deserialize_ignored_any);

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        refuse(CUT_SHORT)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_bool(self.flag()?)
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_i64((self.word()? ^ SIGN) as i64)
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_u64(self.word()?)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let bits = self.word()?;
        visitor.visit_f64(f64::from_bits(if bits & SIGN == 0 { !bits } else { bits ^ SIGN }))
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_string(self.text()?)
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.bytes()? {
            Cow::Borrowed(bytes) => visitor.visit_borrowed_bytes(bytes),
            Cow::Owned(bytes) => visitor.visit_byte_buf(bytes),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.present = self.flag()?;
        if self.present { visitor.visit_some(self) } else { visitor.visit_none() }
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &str, visitor: V) -> Result<V::Value, Error> {
        let flip = self.flip;
        match name {
            DECIMAL => self.size = Some(18),
            TIME => self.size = Some(12),
            DESC if self.sorts => (self.flip, self.last) = (!flip, false),
            _ => {}
        }
        let value = visitor.visit_newtype_struct(&mut *self);
        self.flip = flip;
        value
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(self.collection()?)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_map(self.collection()?)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, count: usize, visitor: V) -> Result<V::Value, Error> {
        self.present = false;
        visitor.visit_seq(Members { last: self.last, key: self.key.take(), decoder: self, left: count })
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: &str, count: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_tuple(count, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, names: &[&str], visitor: V) -> Result<V::Value, Error> {
        self.deserialize_tuple(names.len(), visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Error> {
        visitor.visit_enum(self.text()?.into_deserializer())
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

struct Members<'a, 'de> {
    decoder: &'a mut Decoder<'de>,
    key: Option<&'de [u8]>,
    left: usize,
    last: bool,
}

impl<'de> SeqAccess<'de> for Members<'_, 'de> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        if let Some(key) = self.key.take() {
            return seed.deserialize(&mut Decoder { rest: key, last: true, ..*self.decoder }).map(Some);
        }
        self.decoder.last = self.last && left == 0;
        seed.deserialize(&mut *self.decoder).map(Some)
    }
}

struct Elements<'a, 'de> {
    decoder: &'a mut Decoder<'de>,
    more: bool,
}

impl<'de> SeqAccess<'de> for Elements<'_, 'de> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.more = self.more && self.decoder.flag()?;
        self.more.then(|| self.next_value_seed(seed)).transpose()
    }
}

impl<'de> MapAccess<'de> for Elements<'_, 'de> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.next_element_seed(seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        self.decoder.last = false;
        seed.deserialize(&mut *self.decoder)
    }
}
