//! Sorts a bare stream of little-endian words into a column per input.

/// A scan may straddle two transfers.
#[derive(Debug)]
pub struct Decoder {
    inputs: usize,
    rest: Vec<u8>,
}

impl Decoder {
    pub fn new(inputs: usize) -> Self {
        Self { inputs, rest: Vec::new() }
    }

    pub fn push(&mut self, bytes: &[u8]) -> Vec<Vec<u16>> {
        self.rest.extend(bytes);
        let scans = self.rest.chunks_exact(2 * self.inputs);
        let whole_bytes = self.rest.len() - scans.remainder().len();
        let column = |n: usize| {
            scans.clone().map(|scan| u16::from_le_bytes([scan[2 * n], scan[2 * n + 1]])).collect()
        };
        let columns = if self.inputs == 1 {
            // A step that the compiler knows makes this a plain copy.
            vec![self.rest.as_chunks().0.iter().copied().map(u16::from_le_bytes).collect()]
        } else {
            (0..self.inputs).map(column).collect()
        };
        self.rest.drain(..whole_bytes);
        columns
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_scan_split_between_transfers_stays_whole() {
        let mut decoder = super::Decoder::new(3);
        assert_eq!(decoder.push(&[1, 0, 2, 0, 3, 0, 4, 0]), [[1], [2], [3]]);
        assert_eq!(decoder.push(&[5, 0, 0, 1]), [[4], [5], [256]]);
    }
}
