//! What [`analyze`](super::analyze()) does with sensors' certificates.

use super::default_power;
use crate::analysis::align::Timeline;
use crate::analysis::certify::CorrectedSensor;
use crate::analysis::certify::certified::Certified;
use crate::analysis::certify::channels::stored;
use crate::analysis::coverage::{Coverage, Scope};
use crate::analysis::energy::{Figures, Layer, RailShare};
use crate::analysis::power::Power;
use crate::analysis::sensors::Series;
use crate::calibration::Circuit;
use crate::signal::{Code, Diagnostics, Result, Source, WALL};
use crate::store::Capture;

/// The powers to analyse. With no address, an instrument comes before a certified sensor, and that
/// before a raw one.
pub(crate) fn powers(
    capture: &Capture,
    address: Option<&str>,
    circuit: Option<&Circuit>,
    certified: &[Certified],
) -> Result<Vec<Power>> {
    let own = capture.manifest().sensor_power.as_deref();
    let raw = Power::resolve(capture.contents(), address.or(own).unwrap_or("power"), circuit)
        .or_else(|error| {
            let plain = match address {
                _ if error.code != Code::NoPower => Vec::new(),
                Some(address) => Vec::from_iter(stored(capture, address).map(Power::of_series)),
                None => default_power::of(capture),
            };
            if plain.is_empty() { Err(error) } else { Ok(plain) }
        });
    let corrected = |it: &Certified| {
        Power::of_series(Series { source: capture, stream: it.stream, channel: 0 })
    };
    if let Some(cards) =
        raw.as_ref().ok().filter(|powers| powers.len() > 1 && powers[0].is_direct())
    {
        let of_card = |power: &Power| {
            certified.iter().find(|it| it.raw == (power.stream, power.rails[0].channel))
        };
        return Ok(cards
            .iter()
            .map(|it| of_card(it).map_or_else(|| it.clone(), corrected))
            .collect());
    }
    let has_rails = raw.as_ref().is_ok_and(|powers| !powers[0].is_direct());
    let chosen = certified.iter().find(|it| {
        let stream = &it.correction.stream;
        address.map_or(!has_rails, |address| {
            [&stream.address(0), &stream.channels[0].name]
                .iter()
                .any(|it| it.eq_ignore_ascii_case(address))
        })
    });
    chosen.map_or(raw, |it| Ok(vec![corrected(it)]))
}

/// Each from the first event to the last of every attempt, or over all its readings if its clock is
/// its own.
pub(crate) fn over_run(
    capture: &Capture,
    certified: &[Certified],
    is_in_use: bool,
    timeline: &Timeline<'_>,
    diagnostics: &mut Diagnostics,
) -> Result<Vec<CorrectedSensor>> {
    let extent_ns = |(number, attempt): (usize, &Timeline<'_>)| {
        let events = || attempt.events.iter().map(|it| it.event);
        let start_ns = if number == 0 { timeline.origin_ns } else { events().next()?.start_ns };
        Some([start_ns, events().map(|it| it.end_ns).max()?])
    };
    let attempts_ns = Vec::from_iter(timeline.attempts().iter().enumerate().filter_map(extent_ns));
    let mut corrected = Vec::new();
    for it in certified {
        let intervals_ns = match capture.contents().syncs_to(it.raw.0) {
            Some(syncs) => attempts_ns
                .iter()
                .map(|ends| ends.map(|time_ns| syncs.to_host_ns(time_ns)))
                .collect(),
            None => vec![capture.extent_ns(it.raw.0)?],
        };
        if !is_in_use {
            it.correction.warn_of_blindness(diagnostics);
            diagnostics.add(
                Code::NotCorrected,
                format!(
                    "the kernels' figures are not those of the certified sensor; --power {} gives \
                 those",
                    it.correction.stream.address(0)
                ),
            );
        }
        for interval_ns in intervals_ns {
            corrected.push(it.over(capture, interval_ns.into(), diagnostics)?);
        }
    }
    Ok(corrected)
}

/// Puts the raw energy beside each corrected one, and says what the figures are now of. `in_use` has
/// each power's certificate.
pub(crate) fn annotate(
    in_use: &[Option<&Certified>],
    layers: [&mut Layer; 3],
    coverage: &mut Coverage,
    diagnostics: &mut Diagnostics,
) {
    let add_raw = |figures: &mut Figures| {
        let duration_s =
            figures.energy_j.zip(figures.power_w).map(|(joules, watts)| joules / watts);
        let raw_j = |(rail, certified): (&RailShare, &Option<&Certified>)| {
            let (joules, duration_s) = (rail.energy_j?, duration_s?);
            Some(
                certified
                    .filter(|_| joules != 0.0)
                    .map_or(joules, |it| it.correction.raw_j(joules, duration_s)),
            )
        };
        figures.raw_energy_j =
            figures.energy_j.and(figures.rails.iter().zip(in_use).map(raw_j).sum());
    };
    for Layer { kernels, regions } in layers {
        for kernel in kernels.iter_mut() {
            add_raw(&mut kernel.figures);
            kernel.total.iter_mut().for_each(|total| add_raw(total));
        }
        regions.iter_mut().for_each(|it| add_raw(&mut it.figures));
        // Bursts meet the sensor in random phases, so what hides from it shows as scatter.
        if kernels.iter().any(|it| it.calls_per_burst.is_none()) {
            in_use.iter().flatten().for_each(|it| it.correction.warn_of_blindness(diagnostics));
        }
    }
    if in_use
        .iter()
        .flatten()
        .any(|it| it.certificate.reference.as_ref().is_some_and(|it| it.is_wall))
    {
        (coverage.scope, coverage.rails) = (Some(Scope::Wall), vec![WALL.to_owned()]);
    }
}
