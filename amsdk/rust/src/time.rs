//! Dates and instants. Each wraps a type of chrono's, which serde would otherwise show as a text.

use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use chrono::{DateTime, Datelike, NaiveDate, ParseError, SecondsFormat, Utc};
use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::codec::{DATE, TIME, newtype};

/// A day, without a time or a zone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Date(pub NaiveDate);

/// An instant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub DateTime<Utc>);

macro_rules! wraps {
    ($ours:ty, $theirs:ty) => {
        impl Deref for $ours {
            type Target = $theirs;

            fn deref(&self) -> &$theirs {
                &self.0
            }
        }

        impl From<$theirs> for $ours {
            fn from(value: $theirs) -> Self {
                Self(value)
            }
        }

        impl FromStr for $ours {
            type Err = ParseError;

            fn from_str(text: &str) -> Result<Self, ParseError> {
                text.parse().map(Self)
            }
        }
    };
}

wraps!(Date, NaiveDate);
wraps!(Time, DateTime<Utc>);

impl fmt::Display for Date {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.to_rfc3339_opts(SecondsFormat::AutoSi, true))
    }
}

const DAYS_BEFORE_1970: i32 = 719_163;
const SIGN: u64 = 1 << 63;

impl Serialize for Date {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if to.is_human_readable() {
            return to.collect_str(self);
        }
        to.serialize_newtype_struct(DATE, &(self.num_days_from_ce() - DAYS_BEFORE_1970))
    }
}

impl<'de> Deserialize<'de> for Date {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        if from.is_human_readable() {
            return String::deserialize(from)?.parse().map_err(de::Error::custom);
        }
        let days = newtype::<i32, _>(from, DATE)?.saturating_add(DAYS_BEFORE_1970);
        NaiveDate::from_num_days_from_ce_opt(days).map(Self).ok_or_else(|| de::Error::custom("a date is out of range"))
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if to.is_human_readable() {
            return to.collect_str(self);
        }
        let mut bytes = [0; 12];
        bytes[..8].copy_from_slice(&(self.timestamp() as u64 ^ SIGN).to_be_bytes());
        // Chrono counts a leap second as further nanoseconds.
        bytes[8..].copy_from_slice(&self.timestamp_subsec_nanos().min(999_999_999).to_be_bytes());
        to.serialize_newtype_struct(TIME, &Encoded(Some(bytes)))
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        if from.is_human_readable() {
            return String::deserialize(from)?.parse().map_err(de::Error::custom);
        }
        let Encoded(Some([seconds @ .., a, b, c, d])) = newtype::<Encoded<12>, _>(from, TIME)? else {
            return Ok(Self::default());
        };
        let time =
            DateTime::from_timestamp((u64::from_be_bytes(seconds) ^ SIGN) as i64, u32::from_be_bytes([a, b, c, d]));
        time.map(Self).ok_or_else(|| de::Error::custom("a time is out of range"))
    }
}

/// The host's encoding of a value. It is `None` for the made-up bytes from which a type's fields are learnt.
pub struct Encoded<const N: usize>(pub Option<[u8; N]>);

impl<const N: usize> Serialize for Encoded<N> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_bytes(self.0.as_ref().map_or(&[], |bytes| bytes))
    }
}

impl<'de, const N: usize> Deserialize<'de> for Encoded<N> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_bytes(Self(None))
    }
}

impl<const N: usize> Visitor<'_> for Encoded<N> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{N} bytes")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self, E> {
        Ok(Self(bytes.try_into().ok()))
    }
}
