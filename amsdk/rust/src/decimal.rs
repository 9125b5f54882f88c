//! Exact numbers. The crates for those have 28 digits or any number of them, and a table's column has 38.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::iter::Sum;
use std::ops::{Add, AddAssign, Mul, Neg, Sub};
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::codec::{DECIMAL, newtype};
use crate::time::Encoded;

/// An exact number of up to 38 digits, for money and the like. Arithmetic panics if its result has more.
///
/// It keeps its scale, so 1.50 is written as it was read. It equals 1.5, and as a key it becomes that.
#[derive(Clone, Copy, Default)]
pub struct Decimal {
    unscaled: i128,
    scale: u32,
}

const DIGITS: u32 = 38;
const TOO_LONG: &str = "a decimal has more than 38 digits";

// The first byte of the encoding.
const ZERO: u8 = 0x80;
const BIAS: u32 = 0xC0;

impl Decimal {
    /// Returns `unscaled` divided by ten to the power of `scale`, so `Decimal::new(1999, 2)` is 19.99.
    #[track_caller]
    pub fn new(unscaled: i128, scale: u32) -> Self {
        Self::checked(Some(unscaled), scale).expect(TOO_LONG)
    }

    fn checked(unscaled: Option<i128>, scale: u32) -> Option<Self> {
        let unscaled = unscaled.filter(|n| n.unsigned_abs() < 10_u128.pow(DIGITS) && scale <= DIGITS)?;
        Some(Self { unscaled, scale })
    }

    /// Returns the number without its point, and how many digits follow that.
    pub fn parts(self) -> (i128, u32) {
        (self.unscaled, self.scale)
    }

    /// Returns the same number without zeros at the end of its fraction.
    pub fn trim(mut self) -> Self {
        while self.scale > 0 && self.unscaled % 10 == 0 {
            self = Self { unscaled: self.unscaled / 10, scale: self.scale - 1 };
        }
        self
    }

    /// Returns the quotient at the given scale, with halves rounded away from zero. It panics if `by` is zero.
    #[track_caller]
    pub fn divide(self, by: Self, scale: u32) -> Self {
        let (dividend, divisor) = (self.unscaled.unsigned_abs(), by.unscaled.unsigned_abs());
        assert!(divisor != 0, "a decimal is divided by zero");
        assert!(scale <= DIGITS, "{TOO_LONG}");
        let (mut quotient, mut remainder) = (dividend / divisor, dividend % divisor);
        let rounds_up = if let Some(more) = (scale + by.scale).checked_sub(self.scale) {
            for _ in 0..more {
                // Ten times the remainder may not fit, so it is added ten times.
                let step = std::mem::take(&mut remainder);
                quotient = quotient.saturating_mul(10);
                for _ in 0..10 {
                    quotient = quotient.saturating_add((remainder + step) / divisor);
                    remainder = (remainder + step) % divisor;
                }
            }
            2 * remainder >= divisor
        } else {
            let excess = 10_u128.pow(self.scale - scale - by.scale);
            (quotient, remainder) = (quotient / excess, quotient % excess);
            2 * remainder >= excess
        };
        let magnitude = i128::try_from(quotient.saturating_add(rounds_up.into())).expect(TOO_LONG);
        Self::new(magnitude * self.unscaled.signum() * by.unscaled.signum(), scale)
    }

    /// Returns the number at the given scale, with halves rounded away from zero.
    #[track_caller]
    pub fn round(self, scale: u32) -> Self {
        self.divide(Self::from(1), scale)
    }

    /// Returns the nearest float.
    pub fn to_f64(self) -> f64 {
        self.to_string().parse().expect("a decimal's text is a number")
    }

    fn at_scale(self, scale: u32) -> Option<i128> {
        self.unscaled.checked_mul(10_i128.pow(scale - self.scale))
    }

    pub(crate) fn encode(self) -> [u8; 18] {
        let (magnitude, mut bytes) = (self.unscaled.unsigned_abs(), [0; 18]);
        let digits = magnitude.checked_ilog10().map_or(0, |log| log + 1);
        bytes[0] = if digits == 0 { ZERO } else { (BIAS + digits - self.scale) as u8 };
        bytes[1..17].copy_from_slice(&(magnitude * 10_u128.pow(DIGITS - digits)).to_be_bytes());
        if self.unscaled < 0 {
            bytes = bytes.map(|byte| !byte);
        }
        bytes[17] = self.scale as u8;
        bytes
    }

    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        let [exponent, mantissa @ .., scale] = <[u8; 18]>::try_from(bytes).ok()?;
        let (mantissa, scale) = (u128::from_be_bytes(mantissa), u32::from(scale));
        let (sign, exponent, mantissa) = match exponent.cmp(&ZERO) {
            Ordering::Equal => return Self::checked(Some(0), scale),
            Ordering::Less => (-1, !exponent, !mantissa),
            Ordering::Greater => (1, exponent, mantissa),
        };
        let zeros = (DIGITS + BIAS).checked_sub(scale + u32::from(exponent))?;
        Self::checked(i128::try_from(mantissa / 10_u128.checked_pow(zeros)?).ok().map(|n| sign * n), scale)
    }
}

impl From<i64> for Decimal {
    fn from(n: i64) -> Self {
        Self { unscaled: n.into(), scale: 0 }
    }
}

impl Add for Decimal {
    type Output = Self;

    #[track_caller]
    fn add(self, other: Self) -> Self {
        let sum = |a: Self, b: Self| {
            let scale = a.scale.max(b.scale);
            Self::checked(a.at_scale(scale)?.checked_add(b.at_scale(scale)?), scale)
        };
        sum(self, other).or_else(|| sum(self.trim(), other.trim())).expect(TOO_LONG)
    }
}

impl Mul for Decimal {
    type Output = Self;

    #[track_caller]
    fn mul(self, other: Self) -> Self {
        let product = |a: Self, b: Self| Self::checked(a.unscaled.checked_mul(b.unscaled), a.scale + b.scale);
        product(self, other).or_else(|| product(self.trim(), other.trim())).expect(TOO_LONG)
    }
}

impl Neg for Decimal {
    type Output = Self;

    fn neg(self) -> Self {
        Self { unscaled: -self.unscaled, ..self }
    }
}

impl Sub for Decimal {
    type Output = Self;

    #[track_caller]
    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl AddAssign for Decimal {
    #[track_caller]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Decimal {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), Add::add)
    }
}

impl Ord for Decimal {
    fn cmp(&self, other: &Self) -> Ordering {
        if self.scale == other.scale {
            return self.unscaled.cmp(&other.unscaled);
        }
        self.encode()[..17].cmp(&other.encode()[..17])
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Decimal {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Decimal {}

impl Hash for Decimal {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.trim().parts().hash(state);
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = f.precision().map_or(*self, |scale| self.round(scale as u32));
        let mut digits = format!("{:01$}", shown.unscaled.unsigned_abs(), shown.scale as usize + 1);
        if shown.scale > 0 {
            digits.insert(digits.len() - shown.scale as usize, '.');
        }
        f.pad_integral(shown.unscaled >= 0, "", &digits)
    }
}

impl fmt::Debug for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The error for a text that is no [`Decimal`].
#[derive(Debug)]
pub struct ParseDecimalError(String);

impl fmt::Display for ParseDecimalError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{:.80}\" is not a number of up to 38 digits, such as -19.90", self.0)
    }
}

impl std::error::Error for ParseDecimalError {}

impl FromStr for Decimal {
    type Err = ParseDecimalError;

    fn from_str(text: &str) -> Result<Self, ParseDecimalError> {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let unscaled = [whole, fraction].concat().parse().ok().filter(|_| !fraction.starts_with(['+', '-']));
        Self::checked(unscaled, fraction.len().try_into().unwrap_or(u32::MAX))
            .ok_or_else(|| ParseDecimalError(text.into()))
    }
}

impl Serialize for Decimal {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if to.is_human_readable() {
            return to.collect_str(self);
        }
        to.serialize_newtype_struct(DECIMAL, &Encoded(Some(self.encode())))
    }
}

impl<'de> Deserialize<'de> for Decimal {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        if from.is_human_readable() {
            return String::deserialize(from)?.parse().map_err(de::Error::custom);
        }
        let Encoded(Some(bytes)) = newtype::<Encoded<18>, _>(from, DECIMAL)? else { return Ok(Self::default()) };
        Self::decode(&bytes).ok_or_else(|| de::Error::custom(TOO_LONG))
    }
}
