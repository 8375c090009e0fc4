//! Alignment on markers (Suda and Ren, section IV-B).

use rayon::prelude::*;

use super::matching::Matcher;
use super::scan::{BinaryTemplate, Peak, scan};
use super::template::{Match, Shape, Template, Window};
use super::{ClockMap, Detection, Placement, Refusal, Search, Stop, Timed};
use crate::analysis::parallel::along;
use crate::analysis::stats::{median, quantile, robust_sigma, spread};
use crate::signal::{KERNEL, MARKER, Pattern, Result};

pub const MIN_SAMPLES_PER_CHIP: f64 = 1.5;
const BINS_PER_CHIP: usize = 4;

/// With the ideal pattern, which knows nothing of the supply's lag.
const MIN_SCAN_CORRELATION: f64 = 0.6;

/// With the template.
const MIN_CORRELATION: f64 = 0.7;

/// A trace is upside down if the markers match that much better so.
const INVERTED_MARGIN: f64 = 1.05;

/// Markers in the template's average. More would add time and no accuracy.
const AVERAGED: usize = 400;

/// A chip is compared at this many points at most, so that the work does not grow with the sampling
/// rate.
pub(super) const POINTS_PER_CHIP: f64 = 32.0;

/// A lag shows in a chip of up to this many time constants, where it spans two points.
const MAX_CONSTANTS_PER_CHIP: f64 = 16.0;

/// Markers whose edge is averaged for a closer look.
const ZOOMED: usize = 64;

/// Coarse timestamps change a marker's length by less than this factor.
const MAX_LENGTH_RATIO: f64 = 2.0;

/// The quiet time around a marker is judged by the shorter pauses, so that it holds for nearly all.
const SHORT_PAUSE_QUANTILE: f64 = 0.1;

/// The shares of those pauses that belong to its shape. The event before is still fading for the
/// first part of its pause.
const LEAD_SHARE: f64 = 0.5;
const TRAIL_SHARE: f64 = 0.8;

/// A marker's height over the template's. It follows the card's clocks, but no further than this.
const SCALES: std::ops::Range<f64> = 0.25..4.0;

/// A match further from its predicted start is the pattern's own echo, or a kernel that resembles
/// it.
const MAX_MISS_CHIPS: f64 = 0.9;

/// Even fine timestamps may stray together by a chip over this. A scatter of a chip over the second
/// is no clock's.
const SLACKS_PER_CHIP: f64 = 40.0;
const SCATTERS_PER_CHIP: f64 = 4.0;

/// The ends of so many kernels tell one run from another, and those of fewer than the second do
/// not.
const JUDGED_KERNELS: usize = 48;
const MIN_JUDGED_KERNELS: usize = 4;

/// A kernel is judged if it rises this far above the noise, and runs on if this share of its rise
/// is left after its end, which no tail explains.
const MIN_RISE_SIGMAS: f64 = 8.0;
const RUNNING_ON_SHARE: f64 = 0.7;

/// Work that no event lists may follow one kernel in this many.
const KERNELS_PER_STRAY: usize = 5;

/// Markers of one pattern and about one length.
pub(super) struct Family {
    pub shape: Shape,
    /// Positions among all markers.
    pub members: Vec<usize>,
}

pub(super) fn families(markers: &[&Timed<'_>]) -> Result<Vec<Family>> {
    let length_s = |marker: usize| markers[marker].end_s - markers[marker].start_s;
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for marker in 0..markers.len() {
        let alike = |other: usize| {
            markers[other].event.name == markers[marker].event.name
                && length_s(marker).max(length_s(other))
                    <= MAX_LENGTH_RATIO * length_s(marker).min(length_s(other))
        };
        match groups.iter_mut().find(|group| alike(group[0])) {
            Some(group) => group.push(marker),
            None => groups.push(vec![marker]),
        }
    }
    let family = |members: Vec<usize>| {
        let chips = markers[members[0]].event.name.parse::<Pattern>()?.chips().to_vec();
        let chip_s = median(members.iter().map(|&marker| length_s(marker))) / chips.len() as f64;
        let room_s = |side: fn(&Timed<'_>) -> f64| {
            quantile(members.iter().map(|&marker| side(markers[marker])), SHORT_PAUSE_QUANTILE)
                .max(0.0)
        };
        let lead_s = chip_s.min(LEAD_SHARE * room_s(|marker| marker.room_before_s));
        let trail_s = chip_s.min(TRAIL_SHARE * room_s(|marker| marker.room_after_s));
        Ok(Family { shape: Shape { chips, chip_s, lead_s, trail_s }, members })
    };
    groups.into_iter().map(family).collect()
}

fn binary_template(shape: &Shape) -> BinaryTemplate {
    let bin_s = shape.chip_s / BINS_PER_CHIP as f64;
    // A pattern of high chips alone has no shape without some quiet around it.
    let least = usize::from(!shape.chips.contains(&false));
    let [origin, trail] =
        [shape.lead_s, shape.trail_s].map(|side_s| ((side_s / bin_s).round() as usize).max(least));
    let (mut high, mut bin) = (Vec::new(), origin);
    for run in shape.chips.chunk_by(|a, b| a == b) {
        let end = bin + run.len() * BINS_PER_CHIP;
        high.extend(run[0].then_some(bin..end));
        bin = end;
    }
    BinaryTemplate { bin_s, bins: bin + trail, high, origin, min_correlation: MIN_SCAN_CORRELATION }
}

/// A first clock map, good to a small part of a chip, from the family's markers' centres.
fn acquire(search: &Search<'_>, shape: &Shape, centres_s: &[f64]) -> Result<ClockMap, Stop> {
    let candidates = scan(search, &binary_template(shape), centres_s.len())?;
    let starts_s: Vec<f64> =
        centres_s.iter().map(|centre_s| centre_s - shape.duration_s() / 2.0).collect();
    // The matched times, and how well they correlate in all.
    let matched = |peaks: &[Peak]| {
        let matcher = Matcher {
            landmarks_s: &starts_s,
            candidates_s: &peaks.iter().map(|peak| peak.time_s).collect::<Vec<_>>(),
            visible_s: &candidates.visible_s,
            tolerance_s: shape.chip_s / 2.0,
            rough_offset_s: search.rough_offset_s,
        };
        let fit = matcher.best(&search.near_miss, |_| Ok(true))?;
        let correlation: f64 = fit.pairs.iter().map(|&(_, peak)| peaks[peak].correlation).sum();
        Ok::<_, Stop>((matcher.times_s(&fit), correlation))
    };
    // Upside down and one chip along, 101010101 is nearly itself, so both ways may match.
    let upright = matched(&candidates.upright);
    if let Ok((times_s, upright)) = &upright
        && best_total(&candidates.inverted, starts_s.len()) <= INVERTED_MARGIN * upright
    {
        return Ok(ClockMap::fit(times_s, shape.chip_s / 10.0));
    }
    match (upright, matched(&candidates.inverted)) {
        (Ok((_, upright)), Ok((_, inverted))) if inverted > INVERTED_MARGIN * upright => {
            Err(Refusal::Inverted.into())
        }
        (Ok((times_s, _)), _) => Ok(ClockMap::fit(&times_s, shape.chip_s / 10.0)),
        (Err(Stop::Refused(_)), Ok(_))
            if strongest(&candidates.inverted) > strongest(&candidates.upright) =>
        {
            Err(Refusal::Inverted.into())
        }
        (Err(stop), _) => Err(stop),
    }
}

/// The most that `count` of these peaks could correlate in all.
fn best_total(peaks: &[Peak], count: usize) -> f64 {
    let mut correlations = Vec::from_iter(peaks.iter().map(|peak| peak.correlation));
    correlations.sort_unstable_by(|a, b| b.total_cmp(a));
    correlations.iter().take(count).sum()
}

/// The correlation that the better peaks reach.
fn strongest(peaks: &[Peak]) -> f64 {
    quantile(peaks.iter().map(|peak| peak.correlation), 0.9).max(0.0)
}

fn is_marker(found: &Match) -> bool {
    found.correlation >= MIN_CORRELATION && SCALES.contains(&found.scale)
}

struct Timings {
    /// `None` where the marker was not recorded.
    matches: Vec<Option<Match>>,
    /// NaN where none was.
    time_constant_s: f64,
    upright: bool,
}

/// The template of a slow marker is too coarse to show a fast lag. This fits one rising edge ever
/// more closely, and gives the time constant and the correction to the markers' starts.
pub(super) fn zoom_in(
    search: &Search<'_>,
    shape: &Shape,
    starts_s: &[f64],
    mut time_constant_s: f64,
) -> Result<(f64, f64)> {
    let inner_rise = shape.chips.windows(2).position(|pair| pair == [false, true]);
    let rise_s = inner_rise.map_or(0.0, |chip| (chip + 1) as f64 * shape.chip_s);
    let (mut chip_s, mut shift_s) = (shape.chip_s, 0.0);
    while !starts_s.is_empty()
        && chip_s
            > (POINTS_PER_CHIP * search.trace.resolution_s)
                .max(MAX_CONSTANTS_PER_CHIP * time_constant_s)
    {
        chip_s /= 4.0;
        let lead_s = if inner_rise.is_some() { chip_s } else { chip_s.min(shape.lead_s) };
        let mut windows = Vec::new();
        for marker in spread(starts_s.len(), ZOOMED) {
            let start_s = starts_s[marker] + rise_s + shift_s;
            windows.push(Window {
                points: search.trace.points(
                    start_s - lead_s,
                    start_s + chip_s,
                    chip_s / POINTS_PER_CHIP,
                )?,
                start_s,
            });
        }
        // Two high chips, so that the edge's end lies beyond the points.
        let edge = Shape { chips: vec![true; 2], chip_s, lead_s, trail_s: 0.0 };
        let template = Template::from_windows(&edge, chip_s / POINTS_PER_CHIP, &mut windows);
        time_constant_s = template.time_constant_s;
        shift_s += template.shift_s;
    }
    Ok((time_constant_s, shift_s))
}

/// Times each marker of a family near its predicted start.
fn time_family(search: &Search<'_>, shape: &Shape, predicted_s: &[f64]) -> Result<Timings> {
    let trace = search.trace;
    let spacing_s = trace.resolution_s.max(shape.chip_s / POINTS_PER_CHIP);
    let window = |start_s: f64| -> Result<Option<Window>> {
        if trace.mean_w(start_s, start_s + shape.duration_s())?.is_nan() {
            return Ok(None);
        }
        let (from_s, to_s) = (start_s - shape.lead_s, start_s + shape.duration_s() + shape.trail_s);
        let points = trace.points(from_s - shape.chip_s, to_s + shape.chip_s, spacing_s)?;
        Ok(Some(Window { points, start_s }))
    };
    let recorded: Vec<f64> =
        predicted_s.iter().copied().filter(|&start_s| trace.covers(start_s, start_s)).collect();
    let averaged_s = Vec::from_iter(spread(recorded.len(), AVERAGED).map(|it| recorded[it]));
    let windows = along(&averaged_s, "averaging markers", search.control, |&it| window(it))?;
    let mut windows = Vec::from_iter(windows.into_iter().flatten());
    if windows.is_empty() {
        return Ok(Timings {
            matches: vec![None; predicted_s.len()],
            time_constant_s: f64::NAN,
            upright: true,
        });
    }
    let step_s = (spacing_s / 4.0).max(shape.chip_s / POINTS_PER_CHIP);

    let mut template = Template::from_windows(shape, step_s, &mut windows);
    let shift_s = template.shift_s;
    for _ in 0..2 {
        let relocated = |window: Window| {
            let found = template.locate(&window);
            is_marker(&found).then_some(Window { start_s: found.start_s, ..window })
        };
        windows = windows.into_par_iter().filter_map(relocated).collect();
        if !windows.is_empty() {
            template = Template::from_windows(shape, step_s, &mut windows);
        }
    }
    let mut matches = along(predicted_s, "timing markers", search.control, |start_s| {
        Ok(window(start_s + shift_s)?.map(|window| template.locate(&window)))
    })?;
    let found = matches.iter().flatten().filter(|found| is_marker(found));
    let starts_s: Vec<f64> = found.map(|found| found.start_s).collect();
    let (time_constant_s, shift_s) = zoom_in(search, shape, &starts_s, template.time_constant_s)?;
    matches.iter_mut().flatten().for_each(|found| found.start_s += shift_s);
    Ok(Timings { matches, time_constant_s, upright: template.upright })
}

/// Whether the power stays up after many kernels' ends. Markers on a fixed schedule fit any run
/// of that schedule, and only the kernels between them tell the runs apart.
fn kernels_run_on(search: &Search<'_>, placement: &Placement) -> Result<bool> {
    let trace = search.trace;
    let settle_s = 4.0 * placement.time_constant_s
        + 2.0 * trace.resolution_s
        + 3.0 * placement.clock.scatter_s;
    let kernels: Vec<&Timed<'_>> = search.timeline.of_kind(KERNEL).collect();
    let (mut judged, mut running_on) = (0, 0);
    for kernel in spread(kernels.len(), JUDGED_KERNELS).map(|number| kernels[number]) {
        let (start_s, end_s) = kernel.on_trace_s(&placement.clock);
        let look_s = (kernel.room_before_s.min(kernel.room_after_s) - 1.5 * settle_s)
            .min(0.05 * (end_s - start_s));
        let before_w = trace.mean_w(start_s - settle_s / 2.0 - look_s, start_s - settle_s / 2.0)?;
        let rise_w = trace.mean_w(start_s, end_s)? - before_w;
        let left_w = trace.mean_w(end_s + settle_s, end_s + settle_s + look_s)? - before_w;
        if rise_w > MIN_RISE_SIGMAS * trace.noise_w
            && !left_w.is_nan()
            && placement.confirms(kernel.start_s)
        {
            judged += 1;
            running_on += usize::from(left_w > RUNNING_ON_SHARE * rise_w);
        }
    }
    Ok(judged >= MIN_JUDGED_KERNELS && KERNELS_PER_STRAY * running_on > judged)
}

pub(super) fn place(search: &Search<'_>) -> Result<Placement, Stop> {
    let markers: Vec<&Timed<'_>> = search.timeline.of_kind(MARKER).collect();
    let mut families = families(&markers)?;
    let longest_chip_s = families.iter().map(|family| family.shape.chip_s).fold(0.0, f64::max);
    families
        .retain(|family| family.shape.chip_s >= MIN_SAMPLES_PER_CHIP * search.trace.resolution_s);
    families.sort_by_key(|family| std::cmp::Reverse(family.members.len()));
    let main = families.first().ok_or(Refusal::TooBrief { length_s: longest_chip_s })?;
    // Both of a marker's timestamps count towards its centre, which halves their variance.
    let centre_s = |marker: &usize| markers[*marker].start_s.midpoint(markers[*marker].end_s);
    let rough =
        acquire(search, &main.shape, &main.members.iter().map(centre_s).collect::<Vec<_>>())?;

    let mut detections: Vec<(f64, Detection)> =
        markers.iter().map(|marker| (marker.start_s, Detection::Lost)).collect();
    let (mut points, mut time_constant_s) = (Vec::new(), f64::NAN);
    for Family { shape, members } in &families {
        let shape =
            Shape { chip_s: shape.chip_s / (1.0 + rough.drift().unwrap_or(0.0)), ..shape.clone() };
        let half_s = shape.duration_s() / 2.0;
        let predicted_s: Vec<f64> =
            members.iter().map(|marker| rough.to_trace_s(centre_s(marker)) - half_s).collect();
        let timings = time_family(search, &shape, &predicted_s)?;
        let is_main = *members == main.members;
        if is_main && !timings.upright {
            return Err(Refusal::Inverted.into());
        }
        // A marker like no other would be its own template, and has more likely a wrong timestamp.
        let credible = timings.upright && (is_main || members.len() > 1);
        time_constant_s =
            if credible { time_constant_s.min(timings.time_constant_s) } else { time_constant_s };
        for ((marker, found), predicted_s) in members.iter().zip(timings.matches).zip(predicted_s) {
            detections[*marker].1 = match found {
                Some(found)
                    if credible
                        && is_marker(&found)
                        && (found.start_s - predicted_s).abs() < MAX_MISS_CHIPS * shape.chip_s =>
                {
                    points.push((centre_s(marker), found.start_s + half_s));
                    Detection::Found { start_s: found.start_s, correlation: found.correlation }
                }
                Some(_) => Detection::Missed,
                None => Detection::Lost,
            };
        }
    }
    if points.is_empty() {
        return Err(Refusal::NoMatch { found: 0, expected: markers.len() }.into());
    }
    points.sort_by(|a, b| a.0.total_cmp(&b.0));
    let resolution_s = search.trace.resolution_s.max(main.shape.chip_s / POINTS_PER_CHIP);
    let clock = ClockMap::fit(&points, resolution_s / 4.0);
    // Equal markers have unequal lengths only by the timestamps' own coarseness.
    let excess_s =
        |&marker: &usize| markers[marker].end_s - markers[marker].start_s - main.shape.duration_s();
    let slack_s =
        robust_sigma(main.members.iter().map(excess_s)).max(main.shape.chip_s / SLACKS_PER_CHIP);
    clock.check(&points, slack_s, main.shape.chip_s / SCATTERS_PER_CHIP)?;
    // With no lag to draw an edge out, samples do not show where between them it fell.
    let unseen = (1.5 - 5.0 * time_constant_s / search.trace.resolution_s).clamp(0.0, 1.0);
    let clock = clock.with_scatter_of_at_least(unseen * search.trace.resolution_s / 12_f64.sqrt());
    let placement = Placement { clock, time_constant_s, detections };
    if kernels_run_on(search, &placement)? { Err(Refusal::WrongEnds.into()) } else { Ok(placement) }
}
