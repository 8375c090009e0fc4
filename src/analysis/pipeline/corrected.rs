//! What [`analyze`](super::analyze()) does with sensors' certificates.

use crate::analysis::align::Timeline;
use crate::analysis::certify::CorrectedSensor;
use crate::analysis::certify::certified::Certified;
use crate::analysis::coverage::{Coverage, Scope};
use crate::analysis::energy::{Figures, Layer};
use crate::analysis::power::{Power, Rail, Voltage};
use crate::calibration::Circuit;
use crate::signal::{Code, Diagnostics, Result, Source, WALL};
use crate::store::Capture;

/// The powers to analyse, and the certificate that corrects them. With no address, an instrument
/// comes before a certified sensor, and that before a raw one.
pub(crate) fn powers<'a>(
    capture: &Capture,
    address: Option<&str>,
    circuit: Option<&Circuit>,
    certified: &'a [Certified],
) -> Result<(Vec<Power>, Option<&'a Certified>)> {
    let own = capture.manifest().sensor_power.as_deref();
    let raw = Power::resolve(capture.contents(), address.or(own).unwrap_or("power"), circuit);
    let has_rails = raw.as_ref().is_ok_and(|powers| !powers[0].is_direct());
    let chosen = certified.iter().find(|it| {
        let stream = &it.correction.stream;
        address.map_or(!has_rails, |address| {
            [&stream.address(0), &stream.channels[0].name]
                .iter()
                .any(|it| it.eq_ignore_ascii_case(address))
        })
    });
    let Some(Certified { stream, correction, .. }) = chosen else { return Ok((raw?, None)) };
    let rail = Rail {
        name: correction.stream.channels[0].name.clone(),
        channel: 0,
        voltage: Voltage::NotNeeded,
    };
    Ok((
        vec![Power { stream: *stream, address: correction.stream.address(0), rails: vec![rail] }],
        chosen,
    ))
}

/// Each from the first event to the last of every sitting, or over all its readings if its clock is
/// its own.
pub(crate) fn over_run(
    capture: &Capture,
    certified: &[Certified],
    in_use: Option<&Certified>,
    timeline: &Timeline<'_>,
    diagnostics: &mut Diagnostics,
) -> Result<Vec<CorrectedSensor>> {
    let extent_ns = |(number, sitting): (usize, &Timeline<'_>)| {
        let events = || sitting.events.iter().map(|it| it.event);
        let start_ns = if number == 0 { timeline.origin_ns } else { events().next()?.start_ns };
        Some([start_ns, events().map(|it| it.end_ns).max()?])
    };
    let sittings_ns = Vec::from_iter(timeline.sittings().iter().enumerate().filter_map(extent_ns));
    let mut corrected = Vec::new();
    for it in certified {
        let stretches_ns = match capture.contents().ties_to(it.raw.0) {
            Some(ties) => sittings_ns
                .iter()
                .map(|ends| ends.map(|time_ns| ties.to_host_ns(time_ns)))
                .collect(),
            None => vec![capture.extent_ns(it.raw.0)?],
        };
        if in_use.is_none() {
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
        for stretch_ns in stretches_ns {
            corrected.push(it.over(capture, stretch_ns.into(), diagnostics)?);
        }
    }
    Ok(corrected)
}

/// Puts the raw energy beside each corrected one, and says what the figures are now of.
pub(crate) fn annotate(
    certified: &Certified,
    layers: [&mut Layer; 3],
    coverage: &mut Coverage,
    diagnostics: &mut Diagnostics,
) {
    let add_raw = |figures: &mut Figures, duration_s: Option<f64>| {
        figures.raw_energy_j = figures
            .energy_j
            .zip(duration_s)
            .map(|(joules, duration_s)| certified.correction.raw_j(joules, duration_s));
    };
    for Layer { kernels, regions } in layers {
        kernels.iter_mut().for_each(|it| add_raw(&mut it.figures, it.duration_s));
        regions.iter_mut().for_each(|it| add_raw(&mut it.figures, Some(it.duration_s)));
        // Bursts meet the sensor in random phases, so what hides from it shows as scatter.
        if kernels.iter().any(|it| it.calls_per_burst.is_none()) {
            certified.correction.warn_of_blindness(diagnostics);
        }
    }
    if certified.certificate.reference.as_ref().is_some_and(|it| it.is_wall) {
        (coverage.scope, coverage.rails) = (Some(Scope::Wall), vec![WALL.to_owned()]);
    }
}
