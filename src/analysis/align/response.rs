//! How each channel follows the markers' edges, once they have been found in the power.

use super::markers::{POINTS_PER_CHIP, families, zoom_in};
use super::template::{Template, Window};
use super::{Search, Timed, Timeline};
use crate::analysis::stats::{median, spread};
use crate::analysis::trace::Trace;
use crate::signal::{Control, MARKER, Result, seconds_between};

const AVERAGED: usize = 400;

/// Below this, the markers are not what a channel shows.
const MIN_CORRELATION: f64 = 0.7;

/// A trace's delay behind the markers' `starts_s`, and its time constant; `None` if it does not
/// show them.
pub fn response(
    trace: &Trace<'_>,
    timeline: &Timeline<'_>,
    starts_s: &[Option<f64>],
    control: &Control,
) -> Result<Option<(f64, f64)>> {
    let markers: Vec<&Timed<'_>> = timeline.of_kind(MARKER).collect();
    let origin_s = seconds_between(0, trace.origin_ns);
    let found = |members: &[usize]| {
        Vec::from_iter(
            members
                .iter()
                .filter_map(|&marker| Some(starts_s[marker]? - origin_s))
                .filter(|&it| trace.covers(it, it)),
        )
    };
    let Some(family) =
        families(&markers)?.into_iter().max_by_key(|family| found(&family.members).len())
    else {
        return Ok(None);
    };
    let (shape, starts_s) = (&family.shape, found(&family.members));
    let (spacing_s, mut windows) =
        (trace.resolution_s.max(shape.chip_s / POINTS_PER_CHIP), Vec::new());
    for start_s in spread(starts_s.len(), AVERAGED).map(|marker| starts_s[marker]) {
        let points = trace.points(
            start_s - shape.lead_s,
            start_s + shape.duration_s() + shape.trail_s,
            spacing_s,
        )?;
        windows.extend((!points.is_empty()).then_some(Window { points, start_s }));
    }
    if windows.is_empty() {
        return Ok(None);
    }
    let template = Template::from_windows(
        shape,
        (spacing_s / 4.0).max(shape.chip_s / POINTS_PER_CHIP),
        &mut windows,
    );
    if !template.upright
        || median(windows.iter().map(|window| template.locate(window).correlation))
            < MIN_CORRELATION
    {
        return Ok(None);
    }
    let search =
        Search { trace, timeline, rough_offset_s: None, near_miss: Default::default(), control };
    let starts_s = Vec::from_iter(windows.iter().map(|window| window.start_s));
    let (time_constant_s, shift_s) = zoom_in(&search, shape, &starts_s, template.time_constant_s)?;
    Ok(Some((template.shift_s + shift_s, time_constant_s)))
}
