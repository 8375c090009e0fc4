//! Intact streams under any load, and streams that lose bytes, in the reads that links make of them.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::*;

const PACKET_BYTES: usize = 64;

fn layout(inputs: usize) -> Layout {
    Layout { inputs, sign_bit: 0, zero_code: 0x8000, voltage_columns: Vec::new() }
}

/// `level` gives the code of a row and an input, to which up to `noise` is added.
fn stream(inputs: usize, rows: usize, noise: u16, level: impl Fn(usize, usize) -> u16) -> Vec<u8> {
    let mut rng = Pcg64::seed_from_u64(rows as u64);
    let code = |word: usize| level(word / inputs, word % inputs) + rng.random_range(0..=noise);
    (0..rows * inputs).map(code).flat_map(u16::to_le_bytes).collect()
}

fn stepping(row: usize, input: usize) -> u16 {
    34_000 + 3000 * input as u16 + (row / 700 % 3 * (400 + 300 * input)) as u16
}

/// Reads of a varying number of units.
fn reads(bytes: &[u8], unit_bytes: usize) -> Vec<Vec<u8>> {
    let (mut rng, mut rest, mut reads) = (Pcg64::seed_from_u64(1), bytes, Vec::new());
    while !rest.is_empty() {
        let (read, later) = rest.split_at(rest.len().min(unit_bytes * rng.random_range(1..12)));
        reads.push(read.to_vec());
        rest = later;
    }
    reads
}

/// The bytes that are given out, and whether a slip ended them.
fn given_out(layout: Layout, reads: &[Vec<u8>]) -> (Vec<u8>, bool) {
    let (mut finder, mut bytes) = (SlipFinder::new(layout, PACKET_BYTES, 0), Vec::new());
    for read in reads {
        let Some(columns) = finder.push(read) else { return (bytes, true) };
        for row in 0..columns[0].len() {
            bytes.extend(columns.iter().flat_map(|column| column[row].to_le_bytes()));
        }
    }
    (bytes, false)
}

#[test]
fn the_values_alone_show_every_loss_but_of_whole_rows_at_once() {
    for inputs in 1..=8 {
        for lost in 0..=2 * inputs {
            for at_byte in [100, 30_100] {
                let mut bytes = stream(inputs, 30_000 / inputs, 11, stepping);
                bytes.drain(at_byte..at_byte + lost);
                let (layout, mut levels) = (layout(inputs), Levels::default());
                let found = bytes.chunks(600).position(|read| levels.push(&layout, read).is_some());
                let expected = (lost % (2 * inputs) != 0).then_some(at_byte / 600);
                assert_eq!(found, expected, "{lost} of {inputs}");
            }
        }
    }
}

#[test]
fn no_load_costs_an_intact_stream_a_sample() {
    // Currents of 1, 1.5, 2, 4.5, 13 and 14 A through clamps of 100 mV/A.
    const LEVELS: [u16; 6] = [33_096, 33_260, 33_423, 34_243, 37_028, 37_356];
    let drawn = |step: usize, input: usize| Pcg64::seed_from_u64((8 * step + input) as u64);
    for inputs in 1..=8 {
        let any_level = |row: usize, input| drawn(row / 23, input).random_range(32_768..42_000);
        let each_sample = |row, input| drawn(row, input).random_range(32_768..60_000);
        let toggling = |row: usize, input: usize| 33_000 + (row % 2 * 256 * (9 + input)) as u16;
        let few_levels = |row: usize, input| LEVELS[drawn(row / 23, input).random_range(0..6)];
        let rotating =
            |row: usize, input: usize| 33_000 + 900 * ((row / 40 + input) % inputs) as u16;
        type Load<'a> = &'a dyn Fn(usize, usize) -> u16;
        let loads: [(Load<'_>, bool); 5] = [
            (&any_level, false),
            (&each_sample, false),
            (&toggling, false),
            (&few_levels, true),
            (&rotating, true),
        ];
        for (number, (load, exchanges_levels)) in loads.into_iter().enumerate() {
            for noise in [0, 12] {
                let bytes = stream(inputs, 3200, noise, load);
                for unit_bytes in [2 * inputs, PACKET_BYTES] {
                    // The loss of a whole packet would then leave the very same bytes.
                    if exchanges_levels && !unit_bytes.is_multiple_of(2 * inputs) {
                        continue;
                    }
                    let (given, has_slipped) =
                        given_out(layout(inputs), &reads(&bytes, unit_bytes));
                    assert!(
                        !has_slipped && given == bytes,
                        "load {number} on {inputs} inputs in units of {unit_bytes}"
                    );
                }
            }
        }
    }
}

#[test]
fn work_that_moves_from_one_clamp_to_the_next_is_no_slip_on_any_link() {
    let amperes = [[1.5, 1.5, 14.0], [1.5, 13.0, 1.5], [2.0, 5.0, 1.5], [14.0, 1.5, 1.5]];
    let abrupt = |row: usize, input: usize| amperes[row / 100 % 3][input];
    // Exactly the same levels in turn, through a supply's lag.
    let lagging = |row: usize, input: usize| {
        let [from, to] = [row / 100, row / 100 + 1].map(|step| amperes[3 * (step % 2)][input]);
        to + (from - to) * (-((row % 100) as f64) / 2.0).exp()
    };
    for load in [&abrupt as &dyn Fn(usize, usize) -> f64, &lagging] {
        let bytes = stream(3, 3200, 12, |row, input| 32_768 + (327.68 * load(row, input)) as u16);
        for unit_bytes in [1, 6, PACKET_BYTES] {
            assert_eq!(given_out(layout(3), &reads(&bytes, unit_bytes)), (bytes.clone(), false));
        }
    }
}

#[test]
fn the_count_finds_a_loss_between_like_inputs_and_gives_out_nothing_after_it() {
    for inputs in 1..=8 {
        let bytes = stream(inputs, 32_000 / inputs, 0, |_, _| 0x8080);
        for unit_bytes in [2 * inputs, PACKET_BYTES] {
            for lost in (1..40).filter(|lost| lost % (2 * inputs) != 0) {
                let mut reads = reads(&bytes, 4 * unit_bytes);
                let hit = (12..).find(|&read| reads[read].len() > lost).unwrap();
                reads[hit].drain(..lost);
                let (given, has_slipped) = given_out(layout(inputs), &reads);
                assert!(has_slipped, "{lost} of {inputs} in units of {unit_bytes}");
                assert!(given.len() <= reads[..hit].concat().len());
            }
        }
    }
}

#[test]
fn a_voltage_shows_the_loss_of_a_whole_packet_under_a_changing_load_but_may_be_switched_off() {
    let layout = Layout { voltage_columns: vec![1], ..layout(3) };
    let rails = |volts: fn(usize) -> u16| {
        stream(3, 3200, 12, |row, input| match input {
            1 => volts(row),
            _ => 33_000 + (row * 37 % 11 * 150) as u16,
        })
    };
    let mut bytes = rails(|_| 52_000);
    bytes.drain(6400..6400 + PACKET_BYTES);
    let (given, has_slipped) = given_out(layout.clone(), &reads(&bytes, PACKET_BYTES));
    assert!(has_slipped && given.len() <= 6400 + 10 * 6);
    let bytes = rails(|row| if row / 100 % 2 == 0 { 52_000 } else { 32_768 });
    assert_eq!(given_out(layout, &reads(&bytes, PACKET_BYTES)), (bytes, false));
}

#[test]
fn a_read_that_the_link_splits_is_given_out_with_the_next() {
    let bytes = stream(3, 3200, 12, stepping);
    let mut reads = reads(&bytes, PACKET_BYTES);
    let rest = reads[20].split_off(5);
    reads.insert(21, rest);
    assert_eq!(given_out(layout(3), &reads), (bytes, false));
}
