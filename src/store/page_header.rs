//! The sizes that a Parquet page claims. The Parquet crate allocates by them, and does not show
//! them. The header is a struct in Thrift's compact protocol, with the fields of `parquet.thrift`.

use std::io::{self, Read};

use parquet::basic::Encoding;
use parquet::column::page::Page;

const DICTIONARY_PAGE: i64 = 2;
const DELTA_LENGTH_BYTE_ARRAY: i64 = 6;
const DELTA_BYTE_ARRAY: i64 = 7;

#[derive(Debug, Default)]
pub struct PageHeader {
    pub is_dictionary: bool,
    /// Once it is unpacked.
    pub bytes: u64,
    pub stored_bytes: u64,
    /// Those at its start that are never compressed.
    pub level_bytes: u64,
    pub is_compressed: bool,
    pub values: u64,
    /// Whether its texts, or their lengths, are stored as changes to the one before.
    pub has_deltas: bool,
}

fn invalid() -> io::Error {
    io::Error::other("a page's header is not valid")
}

fn byte(input: &mut impl Read) -> io::Result<u8> {
    let mut byte = [0];
    input.read_exact(&mut byte).map(|()| byte[0])
}

fn varint(input: &mut impl Read) -> io::Result<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = byte(input)?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err(invalid())
}

fn zigzag(input: &mut impl Read) -> io::Result<i64> {
    varint(input).map(|value| (value >> 1) as i64 ^ -((value & 1) as i64))
}

/// Passes over a list of delta-encoded lengths, unless it claims more than `most`.
fn skip_lengths(input: &mut &[u8], most: u64) -> io::Result<()> {
    let (block_values, miniblocks, count) = (varint(input)?, varint(input)?, varint(input)?);
    let miniblock_values =
        block_values.checked_div(miniblocks).filter(|&it| it > 0 && count <= most);
    let miniblock_values = miniblock_values.ok_or_else(invalid)?;
    // The first length, and then each block's least change.
    varint(input)?;
    let mut left = count.saturating_sub(1);
    while left > 0 {
        varint(input)?;
        for &bits in input.split_off(..miniblocks as usize).ok_or_else(invalid)? {
            let bytes = if left > 0 { miniblock_values.saturating_mul(bits.into()) / 8 } else { 0 };
            input.split_off(..bytes as usize).ok_or_else(invalid)?;
            left = left.saturating_sub(miniblock_values);
        }
    }
    Ok(())
}

/// Refuses a page of delta-encoded text that claims more lengths than it has values.
pub fn check_lengths(page: &Page, has_levels: bool) -> io::Result<()> {
    let lists = match page.encoding() {
        Encoding::DELTA_LENGTH_BYTE_ARRAY => 1,
        Encoding::DELTA_BYTE_ARRAY => 2,
        _ => return Ok(()),
    };
    let mut input = &page.buffer()[..];
    let level_bytes = match page {
        Page::DataPageV2 { def_levels_byte_len, rep_levels_byte_len, .. } => {
            def_levels_byte_len.saturating_add(*rep_levels_byte_len)
        }
        Page::DataPage { def_level_encoding: Encoding::RLE, .. } if has_levels => {
            let mut length = [0; 4];
            input.read_exact(&mut length).map(|()| u32::from_le_bytes(length))?
        }
        _ if has_levels => return Err(invalid()),
        _ => 0,
    };
    input.split_off(..level_bytes as usize).ok_or_else(invalid)?;
    let lists = if input.is_empty() { 0 } else { lists };
    (0..lists).try_for_each(|_| skip_lengths(&mut input, page.num_values().into()))
}

impl PageHeader {
    pub fn read(input: &mut impl Read) -> io::Result<Self> {
        let mut header = Self { is_compressed: true, ..Self::default() };
        header.read_struct(input, &mut Vec::new()).map(|()| header)
    }

    /// `path` has the numbers of the fields that lead to the value.
    fn set(&mut self, path: &[i64], value: i64) -> io::Result<()> {
        let size = || u32::try_from(value).map(u64::from).map_err(|_| invalid());
        match path {
            [1] => self.is_dictionary = value == DICTIONARY_PAGE,
            [2] => self.bytes = size()?,
            [3] => self.stored_bytes = size()?,
            [5 | 7 | 8, 1] => self.values = self.values.max(size()?),
            [5, 2] | [8, 4] => {
                self.has_deltas |= [DELTA_LENGTH_BYTE_ARRAY, DELTA_BYTE_ARRAY].contains(&value)
            }
            [8, 5 | 6] => self.level_bytes += size()?,
            [8, 7] => self.is_compressed = value != 0,
            _ => {}
        }
        Ok(())
    }

    fn read_struct(&mut self, input: &mut impl Read, path: &mut Vec<i64>) -> io::Result<()> {
        let mut field = 0;
        while let tag @ 1.. = byte(input)? {
            field =
                if tag < 0x10 { zigzag(input)? } else { field.saturating_add((tag >> 4).into()) };
            path.push(field);
            match tag & 0x0f {
                truth @ (1 | 2) => self.set(path, (truth == 1).into())?,
                4..=6 => self.set(path, zigzag(input)?)?,
                8 => {
                    let length = varint(input)?;
                    io::copy(&mut input.by_ref().take(length), &mut io::sink())?;
                }
                // The deepest is a data page's statistics.
                12 if path.len() <= 2 => self.read_struct(input, path)?,
                _ => return Err(invalid()),
            }
            path.pop();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_of_lengths_may_not_claim_more_than_its_page_has() {
        // Blocks of 128 in four miniblocks, of which the first has the other lengths in a bit each.
        let list = |count: &[u8]| [&[0x80, 1, 4], count, &[2, 0, 1, 0, 0, 0, 0, 0, 0, 0]].concat();
        let page = |lists: [Vec<u8>; 2]| Page::DataPage {
            buf: lists.concat().into(),
            num_values: 3,
            encoding: Encoding::DELTA_BYTE_ARRAY,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        let (honest, forged) = (|| list(&[3]), || list(&[0xff, 0xff, 0xff, 0xff, 0x0f]));
        assert!(check_lengths(&page([honest(), honest()]), false).is_ok());
        assert!(check_lengths(&page([forged(), honest()]), false).is_err());
        assert!(check_lengths(&page([honest(), forged()]), false).is_err());
    }
}
