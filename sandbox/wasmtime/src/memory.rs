//! The bound on a guest's linear memory.

use std::fmt;

use wasmtime::{ResourceLimiter, Result};

const PAGE: usize = 64 << 10;
/// One page short of 4 GiB, as under the built-in engine.
const ADDRESSABLE: usize = (4 << 30) - PAGE;

/// Bounds all the memories of one guest together.
#[derive(Clone, Copy)]
pub struct Limit {
    pub most: usize,
    pub used: usize,
    refusal: Option<Refusal>,
}

#[derive(Clone, Copy)]
enum Refusal {
    Start(usize),
    Growth,
}

impl Limit {
    /// Zero bytes mean all that wasm can address.
    pub fn new(bytes: usize) -> Self {
        let bytes = if bytes == 0 { ADDRESSABLE } else { bytes.min(ADDRESSABLE) };
        Self { most: (bytes / PAGE).max(1) * PAGE, used: 0, refusal: None }
    }

    /// Says so, if the guest has been refused memory. The node and the worker look for the start of this text.
    pub fn exhaustion(&self) -> Option<String> {
        let (most, used) = (Size(self.most), Size(self.used));
        self.refusal.map(|refusal| match refusal {
            Refusal::Start(size) => {
                format!("the wasm guest ran out of memory: it starts with {}, and its limit is {most}", Size(size))
            }
            Refusal::Growth => format!("the wasm guest ran out of memory at its limit of {most}, with {used} in use"),
        })
    }
}

impl ResourceLimiter for Limit {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> Result<bool> {
        let total = self.used.saturating_add(desired - current);
        if total > self.most {
            self.refusal = Some(if self.used == 0 { Refusal::Start(desired) } else { Refusal::Growth });
            return Ok(false);
        }
        let allowed = maximum.is_none_or(|maximum| desired <= maximum);
        if allowed {
            self.used = total;
        }
        Ok(allowed)
    }

    fn table_growing(&mut self, _current: usize, desired: usize, _maximum: Option<usize>) -> Result<bool> {
        Ok(desired <= self.most / size_of::<usize>())
    }
}

/// Asks for huge pages beyond the start of a heap, so that a small guest stays small and a large one misses the TLB less.
#[cfg(target_os = "linux")]
pub fn prefer_huge_pages(memory: &[u8], limit: &Limit) {
    const SMALL_HEAP: usize = 1 << 20;
    let start = memory.len() + SMALL_HEAP;
    if start < limit.most {
        let address = memory.as_ptr().wrapping_add(start).cast_mut();
        // SAFETY: this is only a hint, which changes no content. Wasmtime has reserved 4 GiB for the memory.
        unsafe { libc::madvise(address.cast(), limit.most - start, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
pub fn prefer_huge_pages(_memory: &[u8], _limit: &Limit) {}

/// Prints bytes as the rest of Bobbin does.
struct Size(usize);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut number, mut unit) = (self.0 as f64, "B");
        for next in ["KiB", "MiB", "GiB", "TiB", "PiB"] {
            if number >= 1024.0 {
                (number, unit) = (number / 1024.0, next);
            }
        }
        write!(f, "{}{unit}", (number * 100.0).round() / 100.0)
    }
}
