//! The power that is plainly meant where none is named, and there are no rails.

use std::collections::BTreeMap;

use crate::analysis::certify::channels::all_series;
use crate::analysis::power::Power;
use crate::analysis::sensors::Series;
use crate::signal::placeholders::is_limit;
use crate::signal::{DeviceKind, Error, Reading, Result, Source};
use crate::store::Capture;

/// The words by which a log's field says that it is the quickest of a card's, or a slow mean.
const QUICK_WORDS: [&str; 1] = ["instant"];
const SLOW_WORDS: [&str; 2] = ["average", "avg"];

/// The words by which a column of joules says that it is a running total, and not each row's own.
const COUNTER_WORDS: [&str; 3] = ["total", "cumulative", "counter"];

/// These words of a field's name do not say which device, or which part of one, it is of.
const FIELD_WORDS: [&str; 13] = [
    "power",
    "draw",
    "usage",
    "instant",
    "average",
    "avg",
    "gpu",
    "nvml",
    "total",
    "cumulative",
    "counter",
    "energy",
    "consumption",
];

fn says(series: &Series<'_>, words: &[&str]) -> bool {
    let name = series.about().name.to_lowercase();
    words.iter().any(|word| name.contains(word))
}

fn readings(series: &Series<'_>) -> u64 {
    series.source.summaries(series.stream).map_or(0, |all| all[series.channel].present)
}

/// The quickest of one card's fields, among those that were mostly read. Only a power can be aligned.
fn best<'a>(fields: &[Series<'a>]) -> Option<Series<'a>> {
    let most = fields.iter().map(readings).max()?;
    fields.iter().copied().min_by_key(|series| {
        let is_sparse = 2 * readings(series) < most;
        (is_sparse, series.is_counter(), !says(series, &QUICK_WORDS), says(series, &SLOW_WORDS))
    })
}

/// What is left of a field's name, if that is nothing or a card's number. A module or a memory is
/// not the card.
fn card_number(series: &Series<'_>) -> Option<String> {
    let name = series.about().name.to_lowercase();
    let words = name.split(|it: char| !it.is_alphanumeric()).filter(|it| !FIELD_WORDS.contains(it));
    let rest = String::from_iter(words.map(|word| word.strip_prefix("gpu").unwrap_or(word)));
    rest.chars().all(|it| it.is_ascii_digit()).then_some(rest)
}

/// The best field of each of the job's cards, or else the only power that the capture has. Logs
/// from several files are never summed, since they may be of one card.
pub fn of(capture: &Capture) -> Vec<Power> {
    let streams = &capture.contents().streams;
    let is_power = |series: &Series<'_>| {
        series.stream < capture.stored_streams()
            && !is_limit(&series.about().name)
            && (!series.is_counter()
                || series.about().reading == Reading::Counter
                || says(series, &COUNTER_WORDS))
            && series.about().domain.as_ref().is_none_or(|domain| domain.not_summed.is_none())
    };
    let powers = Vec::from_iter(all_series(capture).filter(is_power));
    if let [only] = powers[..] {
        return vec![Power::of_series(only)];
    }
    let mut cards = BTreeMap::<_, Vec<Series<'_>>>::new();
    for series in &powers {
        let stream = &streams[series.stream];
        let is_of_gpu =
            stream.measurand(series.channel).is_some_and(|it| it.device == DeviceKind::Gpu);
        if let Some(number) = card_number(series).filter(|_| is_of_gpu) {
            let domain = series.about().domain.as_ref().map_or(&stream.name, |domain| &domain.name);
            cards.entry((domain, number)).or_default().push(*series);
        }
    }
    // A field with no number beside numbered ones may be their sum.
    let is_mixed =
        cards.keys().any(|card| card.1.is_empty()) && cards.keys().any(|card| !card.1.is_empty());
    let mut chosen = Vec::from_iter(cards.values().filter_map(|fields| best(fields)));
    chosen.sort_by_key(|series| (series.stream, series.channel));
    let file = |series: &Series<'_>| {
        let stream = &streams[series.stream];
        stream.sensor.is_none().then_some(&stream.origin)
    };
    // Beside a card's log, a power of unknown origin may be the meter that it is held against.
    let is_one_file =
        powers.iter().all(|series| chosen.iter().all(|card| file(card) == file(series)));
    chosen.into_iter().filter(|_| is_one_file && !is_mixed).map(Power::of_series).collect()
}

/// The card of this index among those that one log has.
pub fn of_device(cards: Vec<Power>, index: u32) -> Result<Vec<Power>> {
    let is_it = |card: &Power| {
        card.address
            .split(|it: char| !it.is_alphanumeric())
            .any(|word| word.eq_ignore_ascii_case(&format!("gpu{index}")))
    };
    let addresses = Vec::from_iter(cards.iter().map(|card| card.address.as_str())).join(", ");
    cards.into_iter().find(is_it).map(|card| vec![card]).ok_or_else(|| {
        Error::input(
            format!("no power is known to be of device {index}"),
            format!("choose with --power: {addresses}"),
        )
    })
}
