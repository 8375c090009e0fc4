//! The power that is plainly meant where none is named, and there are no rails.

use std::collections::BTreeMap;

use crate::analysis::certify::channels::all_series;
use crate::analysis::power::Power;
use crate::analysis::sensors::Series;
use crate::signal::{DeviceKind, Error, FieldName, Reading, Result, Source};
use crate::store::Capture;

fn name(series: &Series<'_>) -> FieldName {
    FieldName::of(&series.about().name)
}

fn readings(series: &Series<'_>) -> u64 {
    series.source.summaries(series.stream).map_or(0, |all| all[series.channel].present)
}

/// The quickest of one card's fields, among those that were mostly read. Only a power can be aligned.
fn best<'a>(fields: &[Series<'a>]) -> Option<Series<'a>> {
    let most = fields.iter().map(readings).max()?;
    fields.iter().copied().min_by_key(|series| {
        let is_sparse = 2 * readings(series) < most;
        (is_sparse, series.is_counter(), !name(series).is_quick, name(series).is_slow)
    })
}

/// The best field of each of the job's cards, or else the only power that the capture has. Logs
/// from several files are never summed, since they may be of one card.
pub fn of(capture: &Capture) -> Vec<Power> {
    let streams = &capture.contents().streams;
    let is_power = |series: &Series<'_>| {
        series.stream < capture.stored_streams()
            && (!series.is_counter()
                || series.about().reading == Reading::Counter
                || name(series).is_total)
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
        if let Some(number) = name(series).card_number.filter(|_| is_of_gpu) {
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
