//! What the first rows' times show: a logger that polls, rounded times, or devices with no name.

use super::options::Options;
use super::table::Table;
use crate::signal::{Error, NS_PER_S, Reading, Result};

/// A quicker log is a converter's, which does not wait for its host.
const MIN_POLL_NS: i64 = 5_000_000;

/// With more repeated times than this share, the times do not place the rows.
pub const MAX_REPEATED_SHARE: f64 = 0.25;

/// The most devices that are sought in rows that take turns.
const MAX_IN_TURN: usize = 16;

/// Within a burst, rows are closer than a third of the sleep after it, in most of the bursts.
const SLEEP_FACTOR: i64 = 3;
const BURST_SHARE: f64 = 0.8;

/// Values take turns if neighbours differ this many times as much as those a round apart.
const TURN_FACTOR: f64 = 4.0;

/// A logger's true rate is within this share of the one that it was set to.
const RATE_TOLERANCE: f64 = 0.25;

/// Times that were rounded down to steps which hold several rows.
#[derive(Debug, Clone, Copy)]
pub struct Rounding {
    pub step_ns: i64,
    pub usual_rows: f64,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Pace {
    /// A program asked for each reading, and may have been late.
    pub is_polled: bool,
    pub rounding: Option<Rounding>,
    /// Whether `--rate` said that rows of one time are one device's.
    pub is_confirmed: bool,
}

/// The first rows of one device.
pub struct FirstRows {
    pub times_ns: Vec<i64>,
    /// Of its first power, if it has one.
    pub watts: Vec<f64>,
    pub are_dates: bool,
}

fn intervals_ns(times_ns: &[i64]) -> Vec<i64> {
    times_ns.windows(2).map(|pair| pair[1].saturating_sub(pair[0])).collect()
}

/// A logger asks every device in a moment and then sleeps, so their rows come in bursts.
pub fn burst_rows(times_ns: &[i64], known: usize) -> Option<usize> {
    let intervals_ns = intervals_ns(times_ns);
    let is_burst = |round: &&[i64]| {
        round.split_last().is_some_and(|(sleep_ns, asks_ns)| {
            asks_ns.iter().all(|ask_ns| ask_ns.saturating_mul(SLEEP_FACTOR) < *sleep_ns)
        })
    };
    (known + 1..=MAX_IN_TURN).find(|&devices| {
        let rounds = intervals_ns.chunks_exact(devices);
        let count = rounds.len();
        count >= 2 && rounds.filter(is_burst).count() as f64 >= BURST_SHARE * count as f64
    })
}

/// `what` is the sign of them.
pub fn unnamed_devices(table: &Table, what: &str, count: usize) -> Error {
    let (kind, advice) = match table.traits.is_of_gpus {
        true => ("GPU", "; next time, add `index` to --query-gpu"),
        false => ("device", "; --split names a column that tells them apart"),
    };
    Error::input(
        format!(
            "{}: {what} {count}, as from more than one {kind}, and no column says which",
            table.places.file
        ),
        format!(
            "give --gpus {count} if they take turns, or --gpus 1 if the rows are of one{advice}"
        ),
    )
}

impl FirstRows {
    fn alternates_by(&self, rows: usize) -> bool {
        let change = |apart: usize| {
            let changes =
                self.watts.iter().zip(self.watts.iter().skip(apart)).map(|(a, b)| (a - b).abs());
            changes.filter(|it| it.is_finite()).sum::<f64>() / (self.watts.len() - apart) as f64
        };
        self.watts.len() >= 3 * rows && change(1) > TURN_FACTOR * change(rows)
    }

    /// The step, and the number of rows at each time.
    fn runs(&self) -> Option<(i64, Vec<usize>)> {
        let intervals_ns = intervals_ns(&self.times_ns);
        let repeated = intervals_ns.iter().filter(|&&interval_ns| interval_ns == 0).count();
        let step_ns = intervals_ns.iter().copied().filter(|&interval_ns| interval_ns > 0).min()?;
        let is_round = step_ns == 60 * NS_PER_S as i64 || step_ns == 10_i64.pow(step_ns.ilog10());
        let runs = self.times_ns.chunk_by(|a, b| a == b).map(<[i64]>::len);
        (repeated as f64 > MAX_REPEATED_SHARE * self.times_ns.len() as f64
            && is_round
            && self.times_ns.iter().all(|time_ns| time_ns % step_ns == 0))
        .then(|| (step_ns, runs.collect()))
    }

    /// An instrument keeps to a grid. A logger wanders, unless its dates are whole seconds.
    fn is_polled(&self) -> bool {
        let mut intervals_ns = intervals_ns(&self.times_ns);
        intervals_ns.sort_unstable();
        let Some(&usual_ns) = intervals_ns.get(intervals_ns.len() / 2) else { return false };
        let on_grid = intervals_ns.iter().filter(|it| it.abs_diff(usual_ns) <= 1).count();
        let is_unix = self.times_ns[0] as f64 > NS_PER_S * NS_PER_S;
        let is_coarse = (self.are_dates || is_unix) && usual_ns as f64 >= NS_PER_S;
        usual_ns >= MIN_POLL_NS && (is_coarse || 2 * on_grid < intervals_ns.len())
    }
}

impl Pace {
    /// `is_one_device` is true where that is known. Otherwise rows that may be of several are refused.
    pub fn of(
        table: &Table,
        first: &FirstRows,
        options: &Options,
        is_one_device: bool,
    ) -> Result<Self> {
        let traits = &table.traits;
        if traits.is_of_instrument() {
            return Ok(Self {
                is_polled: traits.reading == Some(Reading::Held),
                ..Self::default()
            });
        }
        // With no times, only the values can show that the rows are of several devices.
        let is_slow = |rate_hz: f64| rate_hz * MIN_POLL_NS as f64 <= NS_PER_S;
        if first.times_ns.is_empty()
            && !is_one_device
            && options.rate_hz.is_some_and(is_slow)
            && let Some(rows) = (2..=MAX_IN_TURN).find(|&rows| first.alternates_by(rows))
        {
            return Err(unnamed_devices(table, "the values take turns by", rows));
        }
        let is_polled = traits.reading == Some(Reading::Held) || first.is_polled();
        let Some((step_ns, runs)) = first.runs() else {
            let bursts = burst_rows(&first.times_ns, 1).filter(|&rows| first.alternates_by(rows));
            return match bursts.filter(|_| !is_one_device) {
                Some(rows) => Err(unnamed_devices(table, "the rows come in bursts of", rows)),
                None => Ok(Self { is_polled, ..Self::default() }),
            };
        };
        // The first and the last step are only partly logged.
        let whole = &runs[1..runs.len() - 1];
        if whole.is_empty() {
            return Ok(Self { is_polled, ..Self::default() });
        }
        let usual_rows = whole.iter().sum::<usize>() as f64 / whole.len() as f64;
        let rate_hz = usual_rows * NS_PER_S / step_ns as f64;
        let is_confirmed =
            options.rate_hz.is_some_and(|it| (it / rate_hz - 1.0).abs() <= RATE_TOLERANCE);
        let mut counts = 2..=MAX_IN_TURN;
        if let Some(rows) = counts.clone().find(|&rows| first.alternates_by(rows) && !is_one_device)
        {
            return Err(unnamed_devices(
                table,
                "rows repeat the time, and their values take turns by",
                rows,
            ));
        }
        let divides = |rows: &usize| {
            whole.iter().filter(|&run| run % rows == 0).count() as f64
                > BURST_SHARE * whole.len() as f64
        };
        if let Some(rows) = counts.rfind(divides).filter(|_| !is_one_device && !is_confirmed) {
            return Err(Error::input(
                format!(
                    "{}: rows repeat the time in groups of {rows}, as those of several devices or \
                     of rounded times do",
                    table.places.file
                ),
                format!(
                    "name the devices' column with --split, or give their number with --gpus; if \
                     the rows are of one device, give --rate {rate_hz:.4}"
                ),
            ));
        }
        Ok(Self {
            is_polled: is_polled || step_ns as f64 >= NS_PER_S,
            rounding: Some(Rounding { step_ns, usual_rows }),
            is_confirmed,
        })
    }
}
