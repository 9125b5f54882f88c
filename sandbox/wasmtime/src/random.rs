//! A guest's random bytes.

use std::fs::File;
use std::io::{self, Read};

/// The generator [ChaCha8Rand](https://c2sp.org/chacha8rand), which is Go's `rand.ChaCha8`. A task draws the same
/// bytes from it as under the built-in engine, so it may be run again on a node that has only that.
pub struct Random {
    /// What is left to give starts at `next`. The last bytes are the key of the next round, and are never given.
    round: [u8; ROUND],
    next: usize,
}

const ROUND: usize = 1024;
const GIVEN: usize = ROUND - 32;

impl Random {
    pub fn seeded(seed: [u8; 32]) -> Self {
        let mut round = [0; ROUND];
        round[GIVEN..].copy_from_slice(&seed);
        Self { round, next: GIVEN }
    }

    pub fn from_system() -> io::Result<Self> {
        let mut seed = [0; 32];
        File::open("/dev/urandom")?.read_exact(&mut seed)?;
        Ok(Self::seeded(seed))
    }

    pub fn fill(&mut self, mut out: &mut [u8]) {
        while !out.is_empty() {
            if self.next == GIVEN {
                self.refill();
            }
            let (now, later) = out.split_at_mut(out.len().min(GIVEN - self.next));
            now.copy_from_slice(&self.round[self.next..][..now.len()]);
            self.next += now.len();
            out = later;
        }
    }

    /// Makes sixteen blocks, of which each four are interleaved word by word.
    fn refill(&mut self) {
        let (words, _) = self.round.as_chunks_mut::<4>();
        let key = std::array::from_fn(|i| u32::from_le_bytes(words[GIVEN / 4 + i]));
        for counter in 0..16 {
            for (i, word) in block(&key, counter as u32).into_iter().enumerate() {
                words[counter / 4 * 64 + i * 4 + counter % 4] = word.to_le_bytes();
            }
        }
        self.next = 0;
    }
}

/// A block of ChaCha8, except that only the key is added back at the end.
fn block(key: &[u32; 8], counter: u32) -> [u32; 16] {
    const COLUMNS: [[usize; 4]; 4] = [[0, 4, 8, 12], [1, 5, 9, 13], [2, 6, 10, 14], [3, 7, 11, 15]];
    const DIAGONALS: [[usize; 4]; 4] = [[0, 5, 10, 15], [1, 6, 11, 12], [2, 7, 8, 13], [3, 4, 9, 14]];
    let mut x = [0; 16];
    x[..4].copy_from_slice(&[0x6170_7865, 0x3320_646e, 0x7962_2d32, 0x6b20_6574]);
    x[4..12].copy_from_slice(key);
    x[12] = counter;
    for _ in 0..4 {
        for [a, b, c, d] in COLUMNS.into_iter().chain(DIAGONALS) {
            for (sum, addend, mixed, bits) in [(a, b, d, 16), (c, d, b, 12), (a, b, d, 8), (c, d, b, 7)] {
                x[sum] = x[sum].wrapping_add(x[addend]);
                x[mixed] = (x[mixed] ^ x[sum]).rotate_left(bits);
            }
        }
    }
    for (word, key) in x[4..12].iter_mut().zip(key) {
        *word = word.wrapping_add(*key);
    }
    x
}
