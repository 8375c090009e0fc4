//! Memory in huge pages for the samples that an analysis keeps. Small ones cost a page fault
//! each, and so a tenth of the analysis's time.

use arrow_buffer::{Buffer, ScalarBuffer, ToByteSlice};
use bytes::BytesMut;

const LARGE_PAGE_BYTES: usize = 2 << 20;

/// It is freed with the last of the values in it.
#[derive(Debug, Default)]
pub struct Arena(BytesMut);

/// Only a wish, which the system may ignore.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn ask_for_large_pages(memory: &mut BytesMut) {
    let spare = memory.spare_capacity_mut();
    // SAFETY: the range is this buffer's own, and the advice changes none of its contents.
    unsafe { libc::madvise(spare.as_mut_ptr().cast(), spare.len(), libc::MADV_HUGEPAGE) };
}

#[cfg(not(target_os = "linux"))]
fn ask_for_large_pages(_: &mut BytesMut) {}

impl Arena {
    /// Empty where so few bytes would waste most of a page.
    pub fn new(bytes: usize) -> Self {
        if bytes < 2 * LARGE_PAGE_BYTES {
            return Self::default();
        }
        let mut whole = BytesMut::with_capacity(bytes + LARGE_PAGE_BYTES);
        let mut aligned = whole.split_off(whole.as_ptr().addr().wrapping_neg() % LARGE_PAGE_BYTES);
        ask_for_large_pages(&mut aligned);
        Self(aligned)
    }

    /// Room for this many values, or for none if that is not left.
    pub fn split(&mut self, values: usize) -> Self {
        let bytes = values * size_of::<f64>();
        if bytes > self.0.capacity() {
            return Self::default();
        }
        let rest = self.0.split_off(bytes);
        Self(std::mem::replace(&mut self.0, rest))
    }

    /// Moves the values here, if they fit.
    pub fn take_in(&mut self, values: &mut ScalarBuffer<f64>) {
        let bytes = values.to_byte_slice();
        if (1..=self.0.capacity()).contains(&bytes.len()) {
            self.0.extend_from_slice(bytes);
            *values = Buffer::from(self.0.split().freeze()).into();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_the_same_in_it_beyond_its_end_and_after_it() {
        let line = |number: u32| Vec::from_iter((0..99_999).map(|it| f64::from(it + number)));
        let (mut arena, mut moved) = (Arena::new(2 * LARGE_PAGE_BYTES), 0);
        let mut lines = Vec::from_iter((0..12).map(|it| ScalarBuffer::from(line(it))));
        for values in &mut lines {
            let before = values.as_ptr();
            arena.split(values.len()).take_in(values);
            moved += usize::from(values.as_ptr() != before);
        }
        drop(arena);
        assert!((5..=7).contains(&moved), "{moved}");
        assert!((0..).zip(lines).all(|(number, values)| *values == line(number)));
    }
}
