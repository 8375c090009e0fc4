//! Tells the rows of several devices apart. As one channel they would pass for one device's power.

use std::collections::HashMap;

use super::cells::{DecimalMark, is_absent};
use super::names::{has_any, words};
use super::nvidia_smi::CARD_FIELDS;
use super::options::{NO_SPLIT, Options, find_column};
use super::records::Row;
use super::table::Table;
use super::turns::Evidence;
use crate::signal::{Code, Diagnostics, Error, Result, units};

/// Each keeps two files open.
pub const MAX_DEVICES: usize = 256;

/// A column with more values than this, which hardly repeat, numbers the rows.
const FEW_DEVICES: usize = 16;

const DEVICE_WORDS: [&str; 21] = [
    "device",
    "dev",
    "socket",
    "domain",
    "node",
    "host",
    "hostname",
    "metric",
    "rail",
    "entity",
    "outlet",
    "component",
    "server",
    "machine",
    "uuid",
    "serial",
    "measurement",
    "field",
    "channel",
    "zone",
    "card",
];
/// Alone, these may head a reading, as `gpu` may a utilisation.
const SUBJECT_WORDS: [&str; 10] =
    ["gpu", "cpu", "core", "package", "sensor", "meter", "plug", "psu", "pdu", "source"];
const ID_WORDS: [&str; 9] = ["id", "index", "idx", "name", "number", "num", "no", "type", "label"];

/// What a column's name says of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Naming {
    /// A field of nvidia-smi's, with its rank among those.
    Card(usize),
    Device,
    Perhaps,
    Other,
}

fn naming(table: &Table, column: usize) -> Naming {
    let name = units::split_heading(&table.places.headings[column]).0;
    let rank = CARD_FIELDS.iter().position(|field| field.eq_ignore_ascii_case(name));
    let words = words(name);
    let is_among = |lists: &[&[&str]]| {
        !words.is_empty()
            && words.iter().all(|word| lists.iter().any(|it| it.contains(&word.as_str())))
    };
    match rank.filter(|_| table.traits.is_of_gpus) {
        Some(rank) => Naming::Card(rank),
        None if name.eq_ignore_ascii_case("unit") => Naming::Device,
        None if !is_among(&[&DEVICE_WORDS, &SUBJECT_WORDS, &ID_WORDS]) => Naming::Other,
        None if has_any(&words, &DEVICE_WORDS) => Naming::Device,
        None if has_any(&words, &SUBJECT_WORDS) && has_any(&words, &ID_WORDS) => Naming::Device,
        None => Naming::Perhaps,
    }
}

/// Numbers each distinct value, in the order of their first rows.
fn numbered<T: std::hash::Hash + Eq>(values: impl Iterator<Item = T>) -> (Vec<usize>, usize) {
    let mut known = HashMap::new();
    let number = |value| {
        let next = known.len();
        *known.entry(value).or_insert(next)
    };
    let numbers = values.map(number).collect();
    (numbers, known.len())
}

/// A column that may tell devices apart.
struct Candidate {
    column: usize,
    naming: Naming,
    is_text: bool,
    /// Of the first rows.
    groups: Vec<usize>,
    count: usize,
}

impl Candidate {
    fn of(table: &Table, column: usize) -> Option<Self> {
        let cells = || table.preview.iter().map(|row| row.cell(column));
        let numbers = || cells().filter_map(DecimalMark::any_number);
        if units::split_heading(&table.places.headings[column]).1.is_some()
            || numbers().any(|number| number.fract() != 0.0)
            || cells().all(is_absent)
        {
            return None;
        }
        let (groups, count) = numbered(cells());
        let is_text = numbers().next().is_none();
        (count <= FEW_DEVICES || 2 * count <= groups.len()).then(|| Self {
            column,
            naming: naming(table, column),
            is_text,
            groups,
            count,
        })
    }

    /// Among the rows of the first of the devices that are known so far.
    fn evidence(&self, devices: &[usize], times_ns: &[i64]) -> Evidence {
        let rows = || (0..devices.len()).filter(|&row| devices[row] == 0);
        let groups = Vec::from_iter(rows().map(|row| self.groups[row]));
        Evidence::of(&groups, &Vec::from_iter(rows().filter_map(|row| times_ns.get(row).copied())))
    }

    fn splits(&self, devices: &[usize], times_ns: &[i64]) -> bool {
        if self.naming <= Naming::Device {
            return true;
        }
        let found = self.evidence(devices, times_ns);
        let are_interleaved = found.take_turns || (self.is_text && found.are_throughout);
        found.restart || (are_interleaved && (self.naming == Naming::Perhaps || found.are_off_grid))
    }
}

/// A column that has one value in the first rows, and may name another device later.
#[derive(Debug, Clone)]
struct Latent {
    column: usize,
    value: Vec<u8>,
    /// If not, a change counts only where time begins again.
    is_sure: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Devices {
    columns: Vec<usize>,
    latent: Vec<Latent>,
    /// With no such column, the number of devices that take turns.
    in_turn: usize,
    /// Each device's cells in `columns`.
    seen: Vec<Vec<Vec<u8>>>,
    rows: usize,
    is_asked: bool,
    headings: Vec<String>,
    is_of_gpus: bool,
}

impl Devices {
    /// `times_ns` are those of the first rows, if they have their own. No column in `used` counts.
    pub fn of_table(
        table: &Table,
        options: &Options,
        used: &[usize],
        times_ns: &[i64],
        diagnostics: &mut Diagnostics,
    ) -> Self {
        let headings = &table.places.headings;
        let columns =
            Vec::from_iter(options.split.iter().filter_map(|it| find_column(headings, it)));
        let mut devices = Self {
            is_asked: !columns.is_empty(),
            columns,
            in_turn: 1,
            headings: headings.iter().map(|it| units::split_heading(it).0.to_owned()).collect(),
            is_of_gpus: table.traits.is_of_gpus,
            ..Self::default()
        };
        let is_one = table.traits.is_of_instrument() || table.traits.is_one_device;
        if devices.is_asked || is_one || options.split == [NO_SPLIT] {
            return devices;
        }
        let unused = (0..headings.len()).filter(|column| !used.contains(column));
        let mut candidates = Vec::from_iter(unused.filter_map(|it| Candidate::of(table, it)));
        candidates.sort_by_key(|candidate| candidate.naming);
        let gpus = options.gpus.filter(|_| table.traits.is_of_gpus || options.are_gpus_its_own);
        if let Some(gpus) = gpus.filter(|_| !is_identified(table)) {
            devices.in_turn = gpus;
        } else {
            devices.choose(candidates, table, times_ns, diagnostics);
        }
        devices
    }

    fn choose(
        &mut self,
        candidates: Vec<Candidate>,
        table: &Table,
        times_ns: &[i64],
        diagnostics: &mut Diagnostics,
    ) {
        let (constant, mut varying): (Vec<_>, Vec<_>) =
            candidates.into_iter().partition(|it| it.count == 1);
        self.latent = Vec::from_iter(constant.iter().map(|it| Latent {
            column: it.column,
            value: table.preview[0].cell(it.column).to_vec(),
            is_sure: it.naming <= Naming::Device,
        }));
        let (mut devices, mut count) = (vec![0; table.preview.len()], 1);
        while let Some(at) = varying.iter().position(|it| it.splits(&devices, times_ns)) {
            let candidate = varying.remove(at);
            let finer = numbered(devices.iter().zip(&candidate.groups));
            // A card's UUID says nothing that its index has not.
            if finer.1 > count {
                (devices, count) = finer;
                self.columns.push(candidate.column);
            }
        }
        let is_doubtful =
            |it: &&Candidate| it.is_text && it.evidence(&devices, times_ns).take_turns;
        if let Some(doubtful) = varying.iter().find(is_doubtful) {
            let (file, name) = (table.places.file_name(), &self.headings[doubtful.column]);
            let message = format!(
                "the rows of {file} take turns by `{name}`, and were read as one device's; if they \
                 are of several, give --split '{name}', and if not, --split {NO_SPLIT}"
            );
            diagnostics.add(Code::Assumed, message);
        }
    }

    /// Those that have been seen so far.
    pub fn count(&self) -> usize {
        if self.columns.is_empty() { self.in_turn } else { self.seen.len() }
    }

    /// The names of the columns that tell them apart.
    pub fn split_by(&self) -> Vec<String> {
        self.columns.iter().map(|&column| self.headings[column].clone()).collect()
    }

    pub fn columns(&self) -> &[usize] {
        &self.columns
    }

    #[cold]
    fn wake(&mut self, row: &Row, restarts: bool) {
        let changed =
            Vec::from_iter(self.latent.extract_if(.., |it| *row.text(it.column) != *it.value));
        let is_known = |key: &Vec<Vec<u8>>| {
            self.columns.iter().zip(key).all(|(&it, cell)| *row.text(it) == **cell)
        };
        let is_new = !self.columns.is_empty() && !self.seen.iter().any(is_known);
        let counts = |it: &Latent| (it.is_sure && !is_absent(&row.text(it.column))) || restarts;
        if let Some(latent) = changed.into_iter().find(counts).filter(|_| !is_new) {
            self.seen.resize(self.seen.len().max(1), Vec::new());
            self.seen.iter_mut().for_each(|key| key.push(latent.value.clone()));
            self.columns.push(latent.column);
        }
    }

    /// `restarts` says whether the row's time is before that of the row before it.
    #[inline]
    pub fn of_row(&mut self, row: &Row, restarts: impl FnOnce() -> bool) -> Result<usize> {
        self.rows += 1;
        if self.latent.iter().any(|latent| *row.text(latent.column) != *latent.value) {
            self.wake(row, restarts());
        }
        let device = if !self.columns.is_empty() {
            let cells = || self.columns.iter().map(|&column| row.text(column));
            let known =
                self.seen.iter().position(|key| cells().zip(key).all(|(cell, own)| *cell == **own));
            known.unwrap_or_else(|| {
                self.seen.push(cells().map(|cell| cell.into_owned()).collect());
                self.seen.len() - 1
            })
        } else if self.in_turn > 1 {
            (self.rows - 1) % self.in_turn
        } else {
            0
        };
        if device >= MAX_DEVICES {
            return Err(Error::input(
                format!(
                    "the log is of more than {MAX_DEVICES} devices, by `{}`",
                    self.split_by().join(", ")
                ),
                format!(
                    "keep the rows of fewer; or name the right column with --split, or give --split {NO_SPLIT}"
                ),
            ));
        }
        Ok(device)
    }

    /// What tells a device's stream from the others of its file, if there are others.
    pub fn name(&self, device: usize) -> Option<String> {
        if self.count() <= 1 && !self.is_asked {
            return None;
        }
        let Some(key) = self.seen.get(device) else { return Some(format!("gpu{device}")) };
        let part = |(&column, cell): (&usize, &Vec<u8>)| {
            let (text, words) = (String::from_utf8_lossy(cell), words(&self.headings[column]));
            let is_card =
                CARD_FIELDS.iter().any(|it| it.eq_ignore_ascii_case(&self.headings[column]));
            let kind =
                words.iter().find(|word| !ID_WORDS.contains(&word.as_str())).or(words.first());
            match (text.parse::<u64>(), self.is_of_gpus && is_card && !self.is_asked) {
                (Ok(index), true) if index < MAX_DEVICES as u64 => format!("gpu{index}"),
                (_, true) => format!("gpu{device}"),
                (Ok(index), false) => format!("{}{index}", kind.map_or("", |it| it)),
                (Err(_), false) if text.is_empty() => "unnamed".to_owned(),
                (Err(_), false) => text.into_owned(),
            }
        };
        Some(Vec::from_iter(self.columns.iter().zip(key).map(part)).join("."))
    }
}

/// Whether a log of GPUs has a field that no two of them share.
pub fn is_identified(table: &Table) -> bool {
    let fields = CARD_FIELDS.iter().filter(|field| **field != "name");
    let mut columns = fields.filter_map(|field| find_column(&table.places.headings, field));
    table.traits.is_of_gpus && columns.any(|column| !is_absent(table.preview[0].cell(column)))
}
