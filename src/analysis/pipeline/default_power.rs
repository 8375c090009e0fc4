//! The power that is plainly meant where none is named, and there are no rails.

use std::collections::BTreeMap;

use crate::analysis::certify::channels::all_series;
use crate::analysis::power::Power;
use crate::analysis::sensors::Series;
use crate::signal::placeholders::is_limit;
use crate::signal::{DeviceKind, Quantity, Source};
use crate::store::Capture;

/// The words by which a log's field says that it is the quickest of a card's, or a slow mean.
const QUICK_WORDS: [&str; 1] = ["instant"];
const SLOW_WORDS: [&str; 2] = ["average", "avg"];

/// Lower is better. Only a power can be aligned, and only one that was read.
fn rank(series: &Series<'_>) -> impl Ord + use<> {
    let summaries = series.source.summaries(series.stream);
    let is_unread = summaries.is_ok_and(|it| it[series.channel].present == 0);
    let name = series.about().name.to_lowercase();
    let says = |words: &[&str]| words.iter().any(|word| name.contains(word));
    (is_unread, series.is_counter(), !says(&QUICK_WORDS), says(&SLOW_WORDS))
}

/// The best field of each of the job's cards, or else the only power that the capture has. Logs
/// from several files are never summed, since they may be of one card.
pub fn of(capture: &Capture) -> Vec<Power> {
    let streams = &capture.contents().streams;
    let is_power = |series: &Series<'_>| {
        series.stream < capture.stored_streams()
            && !is_limit(&series.about().name)
            && series.about().domain.as_ref().is_none_or(|domain| domain.not_summed.is_none())
    };
    let powers = Vec::from_iter(all_series(capture).filter(is_power));
    let is_of_gpu = |series: &&Series<'_>| {
        streams[series.stream]
            .measurand(series.channel)
            .is_some_and(|it| it.device == DeviceKind::Gpu && it.quantity != Quantity::PowerLimit)
    };
    let mut cards = BTreeMap::<_, Vec<Series<'_>>>::new();
    for series in powers.iter().filter(is_of_gpu) {
        let domain = series.about().domain.as_ref().map(|domain| &domain.name);
        cards.entry(domain.unwrap_or(&streams[series.stream].name)).or_default().push(*series);
    }
    let best = cards.into_values().filter_map(|fields| fields.into_iter().min_by_key(rank));
    let mut chosen = Vec::from_iter(best);
    chosen.sort_by_key(|series| series.stream);
    let file = |series: &Series<'_>| {
        let stream = &streams[series.stream];
        stream.sensor.is_none().then_some(&stream.origin)
    };
    // Beside a card's log, a power of unknown origin may be the meter that it is held against.
    let is_plain = powers.iter().all(|series| chosen.iter().all(|card| file(card) == file(series)));
    match powers[..] {
        [only] => vec![Power::of_series(only)],
        _ if is_plain => chosen.into_iter().map(Power::of_series).collect(),
        _ => Vec::new(),
    }
}
